"""Signs in the frontend's source. No probe runs there, so they come from its text alone."""

import os.path
import re
from collections.abc import Collection, Iterator, Mapping

from mirofish_contracts.core.steps import Step, browser, canaries
from mirofish_contracts.pipeline import routes
from mirofish_contracts.tools.locate.focus import Focus
from mirofish_contracts.tools.locate.ranking import Sign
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
# The page of each stage, and the routes by which a page can learn how it went.
_STAGES = {
    "upload": ("graph", [routes.UPLOAD]),
    "build": ("graph", [routes.BUILD_TASK]),
    "prepare": ("setup", [routes.PREPARE_TASK]),
    "run": ("run", [routes.RUN_STATUS]),
    "report": (
        "report",
        [routes.REPORT_TASK, routes.REPORT_PROGRESS, f"{routes.REPORT}/agent-log"],
    ),
}


def _page_of(step: Step) -> tuple[str, list[str]] | None:
    match step:
        case browser.WatchFailure():
            return _STAGES[step.stage]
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
            asked = routes.CHAT if step.whom == "report" else f"{routes.INTERVIEW}/batch"
            return "interaction", [asked]
    return None


def signs_on_the_page(
    focus: Focus, sources: Sources, changed: Mapping[str, Collection[int]]
) -> Iterator[Sign]:
    if not (found := _page_of(focus.act.step)):
        return
    page, asked = found
    names = sources.named(*_SUFFIXES)
    parts = _parts_of(_PAGES[page], names, sources) or names

    def lines(pattern: str, among: list[str]) -> list[tuple[str, int]]:
        matches = sources.search(pattern, among)
        return [(f, n) for f, n in matches if not sources[f].line(n).startswith(_NOT_CODE)]

    for route in focus.routes or asked:
        path = re.sub(r"\{\w+\}", "[^/]+", route.partition(" /api/")[2])
        for file, number in lines(rf"""["'`/]{path}["'`?]""", names):
            yield Sign((file, number), 2 if file in parts else 0.5, f"it sends {route}")
            if sender := sources[file].function_at(number):
                for line in lines(rf"(?<![\w.]){sender}\(", parts):
                    yield Sign(line, 6, f"the {page} page sends {route} here")
    for clue in focus.clues:
        for line in lines(f"(?i){re.escape(clue)}", parts):
            yield Sign(line, 4, f"the {page} page uses `{clue}`")
    for file in changed.keys() & parts:
        yield from (
            Sign((file, n), 12, f"it was changed, in the {page} page") for n in changed[file]
        )


def _parts_of(path: str, names: list[str], sources: Sources) -> list[str]:
    """The component that the router gives for the path, and all that it imports."""
    address = path.replace("*", r":\w+\??")
    entry = re.compile(
        rf"""path\s*[:=]\s*["']{address}["'].{{0,200}}?(?:component:|element=\{{<)\s*([^,}}]+)""",
        re.DOTALL,
    )
    parts: list[str] = []
    for name in names:
        if found := entry.search(text := sources[name].text):
            component = re.match(r"\w+", found[1])
            named = component and re.search(rf"import {component[0]} (from.+)", text)
            parts += _imported(name, named[1] if named else found[1], names)
    for name in parts:
        parts += [each for each in _imported(name, sources[name].text, names) if each not in parts]
    return parts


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
