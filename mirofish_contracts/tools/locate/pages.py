"""Finds the lines for a browser step by searching the frontend's source, where no probe runs."""

import os.path
import re
from collections.abc import Iterator

from mirofish_contracts.core.results import Location
from mirofish_contracts.core.steps import Step, browser, canaries
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.page_writes import PAGE_WRITES
from mirofish_contracts.tools.locate.focus import Focus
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
        case browser.FailWrite():
            return PAGE_WRITES[step.write].pages[0], [*PAGE_WRITES[step.write].routes]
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


def frontend_locations(focus: Focus, sources: Sources) -> Iterator[Location]:
    """Yields the lines from which the step's page sends the request in question."""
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
            sender = sources[file].function_at(number)
            callers = lines(rf"(?<![\w.]){sender}\(", components) if sender else []
            callers = [each for each in callers if each[0] != file]
            for line in callers[:2] or ([(file, number)] if file in components else []):
                yield sources.location(line, "calls", f"the {page} page sends {route} here")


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
