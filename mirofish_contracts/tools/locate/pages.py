"""Finds hints for a browser step by searching the frontend's source, where no probe runs."""

import os.path
import re
from collections.abc import Collection, Iterator, Mapping

from mirofish_contracts.core.steps import Step, browser, canaries
from mirofish_contracts.pipeline import routes
from mirofish_contracts.tools.locate.focus import Focus
from mirofish_contracts.tools.locate.ranking import Hint
from mirofish_contracts.tools.locate.sources import Sources

_SUFFIXES = (".vue", ".js", ".ts", ".jsx", ".tsx", ".svelte", ".html")
_IMPORT = re.compile(r"""(?:\bfrom|\bimport\(?)\s*["']([.@]\.?/[^"']+)["']""")
_NOT_CODE = ("//", "*", "/*", "<!--", "import ")
_PAGES = {
    "home": "/",
    "graph": "/process/*",
    "setup": "/simulation/*",
    "run": "/simulation/*/start",
    "report": "/report/*",
    "interaction": "/interaction/*",
}
_AGENT_LOG = f"{routes.REPORT}/agent-log"
# The page of each phase, and the routes that it polls for the outcome.
_PHASES = {
    "upload": ("graph", [routes.UPLOAD]),
    "build": ("graph", [routes.BUILD_TASK]),
    "prepare": ("setup", [routes.PREPARE_TASK]),
    "run": ("run", [routes.RUN_STATUS]),
    "report": ("report", [routes.REPORT_TASK, routes.REPORT_PROGRESS, _AGENT_LOG]),
}


def _page_of(step: Step) -> tuple[str, list[str]] | None:
    match step:
        case browser.WatchFailure():
            return _PHASES[step.phase]
        case browser.FindStop():
            return "run", [routes.STOP]
        case browser.FindStart() | canaries.StartCapped():
            return "setup", [routes.START]
        case browser.Visit():
            return step.page, []
        case browser.Read():
            return "run" if step.passage == "feed" else "report", []
        case canaries.ReadReportPage():
            return "report", []
        case browser.Ask():
            route = routes.CHAT if step.whom == "report" else f"{routes.INTERVIEW}/batch"
            return "interaction", [route]
    return None


def frontend_hints(
    focus: Focus, sources: Sources, changed: Mapping[str, Collection[int]]
) -> Iterator[Hint]:
    if not (found := _page_of(focus.act.step)):
        return
    page, page_routes = found
    names = sources.named(*_SUFFIXES)
    components = _components_of(_PAGES[page], names, sources) or names

    def lines(pattern: str, among: list[str]) -> list[tuple[str, int]]:
        matches = sources.search(pattern, among)
        return [(f, n) for f, n in matches if not sources[f].line(n).startswith(_NOT_CODE)]

    for route in focus.routes or page_routes:
        path = re.sub(r"\{\w+\}", "[^/]+", route.partition(" /api/")[2])
        for file, number in lines(rf"""["'`/]{path}["'`?]""", names):
            yield Hint((file, number), 2 if file in components else 0.5, f"it sends {route}")
            if sender := sources[file].function_at(number):
                for line in lines(rf"(?<![\w.]){sender}\(", components):
                    yield Hint(line, 6, f"the {page} page sends {route} here")
    for clue in focus.clues:
        for line in lines(f"(?i){re.escape(clue)}", components):
            yield Hint(line, 4, f"the {page} page uses `{clue}`")
    for file in changed.keys() & components:
        for number in changed[file]:
            yield Hint((file, number), 12, f"it was changed, in the {page} page")


def _components_of(path: str, names: list[str], sources: Sources) -> list[str]:
    """Returns the file that the router gives for the path, and all that it imports."""
    address = path.replace("*", r":\w+\??")
    entry = re.compile(
        rf"""path\s*[:=]\s*["']{address}["'].{{0,200}}?(?:component:|element=\{{<)\s*([^,}}]+)""",
        re.DOTALL,
    )
    components: list[str] = []
    for name in names:
        if found := entry.search(text := sources[name].text):
            component = re.match(r"\w+", found[1])
            named = component and re.search(rf"import {component[0]} (from.+)", text)
            components += _imported(name, named[1] if named else found[1], names)
    for name in components:
        components += [
            each for each in _imported(name, sources[name].text, names) if each not in components
        ]
    return components


def _imported(importer: str, text: str, names: list[str]) -> list[str]:
    stems = [
        os.path.normpath(
            f"{importer.partition('src/')[0]}src{target[1:]}"
            if target.startswith("@")
            else os.path.join(os.path.dirname(importer), target)
        )
        for target in _IMPORT.findall(text)
    ]
    return [n for n in names if {n, os.path.splitext(n)[0]} & {*stems}]
