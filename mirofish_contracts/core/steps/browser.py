"""The steps that use the web UI."""

from typing import Literal

from mirofish_contracts.core.data import stored_as
from mirofish_contracts.core.steps import Step

FailingJob = Literal["upload", "build", "prepare", "run", "report"]
Write = Literal["build", "create", "prepare", "start", "report", "chat", "interview"]
PageName = Literal["home", "graph", "setup", "run", "report", "interaction"]

# Scripted markup calls this function, which probe.js defines. It only records the call.
MARKUP_CALL = "markupran(this)"


class OpenBrowser(Step):
    """Opens a tab. The first one also builds the frontend and starts Chromium."""

    name = "open-browser"
    ends_scenario_on_failure = True


class OpenRun(Step):
    """Opens the page of the run that was started, as the user who started it would see it."""

    name = "open-run"
    ends_scenario_on_failure = True


class WatchFailure(Step):
    """Keeps a phase's page open while the phase fails, and gives it time to show that."""

    name = "watch-failure"
    phase: FailingJob = stored_as("stage")


class FailWrite(Step):
    """Has a page send one write, which gets a server error and never reaches the stack."""

    name = "fail-write"
    write: Write


class FindStop(Step):
    """Tries the controls of the open run page until the run halts."""

    name = "find-stop"


class FindStart(Step):
    """Tries the controls of the set-up page until a run starts. It declines native dialogs."""

    name = "find-start"


class Visit(Step):
    """Opens a page and touches nothing."""

    name = "visit"
    page: PageName


class Walk(Step):
    """Presses a page's controls, types into its boxes, and notes what it shows and sends."""

    name = "walk"
    page: PageName


class Read(Step):
    """Waits for the model's text in the open run page's feed, or on the report page."""

    name = "read"
    passage: Literal["feed", "report"]


class Ask(Step):
    """Asks a question on the interaction page."""

    name = "ask"
    whom: Literal["report", "agent", "survey"]
