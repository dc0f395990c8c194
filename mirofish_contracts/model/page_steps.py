"""What a user does in the browser, as data. Each docstring lists what goes into `Act.seen`."""

from typing import Literal

from mirofish_contracts.model.steps import Step

FailingStage = Literal["upload", "build", "prepare", "run", "report"]
PageName = Literal["home", "graph", "setup", "run", "report", "interaction"]

# Scripted markup calls this function, which the suite puts into every page. It only takes a note.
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
    """Has the page of a stage open while it fails, and gives the page time to say so.

    Seen: `failed`; and if so `reason`, `reason_shown` and `waiting`.
    """

    name = "watch-failure"
    stage: FailingStage


class FindStop(Step):
    """Tries the controls of the open run page until the run halts.

    Seen: `tried`, `halted_by` (the presses, or None) and `calls_after`.
    """

    name = "find-stop"


class FindStart(Step):
    """Tries the controls of the set-up page until a run starts, and declines every native dialog.

    Seen: `tried`, the last `presses`, `dialogs`, and the `commitment` of a run that started.
    """

    name = "find-start"


class Visit(Step):
    """Opens a page and touches nothing.

    Seen: the page's `writes`, the model calls it caused (`stages`), and `before` and `after`, each
    with the run's `status`, its `starts`, its `runners` and the `report`'s status.
    """

    name = "visit"
    page: PageName


class Read(Step):
    """Waits for the model's text in the open run page's feed, or on the report page.

    Seen: `shown`, and `markup_ran`: the tag whose script ran, or None.
    """

    name = "read"
    passage: Literal["feed", "report"]


class Ask(Step):
    """Asks a question on the interaction page.

    Seen: `offered`; and if so `shown`, `markup_ran` and the page's `errors`.
    """

    name = "ask"
    whom: Literal["report", "agent", "survey"]
