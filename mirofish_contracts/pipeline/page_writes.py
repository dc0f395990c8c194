"""The writes that the web UI sends after the upload."""

from typing import NamedTuple

from mirofish_contracts.core.steps.browser import PageName, Write
from mirofish_contracts.pipeline import routes


class PageWrite(NamedTuple):
    pages: tuple[PageName, ...]
    """Those that may send it as they load. The last one may have a control for it instead."""
    routes: tuple[str, ...]


PAGE_WRITES: dict[Write, PageWrite] = {
    "build": PageWrite(("graph",), (routes.BUILD,)),
    "create": PageWrite(("graph",), (routes.CREATE,)),
    "prepare": PageWrite(("setup",), (routes.PREPARE,)),
    "start": PageWrite(("run", "setup"), (routes.START,)),
    "report": PageWrite(("run",), (routes.GENERATE_REPORT,)),
    "chat": PageWrite(("interaction",), (routes.CHAT,)),
    "interview": PageWrite(("interaction",), (routes.INTERVIEW_SOME, routes.INTERVIEW)),
}
