"""What steps observe besides the stack's answers. `Act.note` stores one, `Act.saw` reads it."""

from typing import Any

from mirofish_contracts.core.data import Record


class Before(Record):
    """The state of the run before `Stop`, `KillRunner` or `Close`."""

    status_before: str | None = None
    waiting_before: bool = False
    """Whether its rounds were done, and it waited for interviews."""
    quiet: float | None = None
    """The seconds without a provider call after which it counts as halted."""


class Watched(Record):
    disagreed_for: float = 0
    """Seconds for which the status and the runners had disagreed when `Watch` ended."""


class Hold(Record):
    released_at: float | None = None
    """When `During` let the provider answer. None if the job never made the call."""


class CutShort(Record):
    levelled_off: bool = False
    """Whether `AwaitEnd` ended early, because the requests had stopped growing."""


class Changes(Record):
    changed: list[str] = []
    """The routes whose answers a `Request` changed."""


class Work(Record):
    """What a run really did, by the ledger or by a stored run's logs. None is for unknown."""

    rounds: int | None = None
    turns: int | None = None
    """The agents' turns that the provider answered."""
    action_counts: list[tuple[int, int]] = []
    """Each range in which a true count of the actions may lie."""
    lost_turns: int | None = None
    """The turns whose calls all failed."""
    too_long: int = 0
    """How many of those were refused for their length."""
    window: int | None = None
    unreadable: str = ""
    """Why `lost_turns` is unknown, where a log should have told."""


class FailurePage(Record):
    failed: bool = False
    """Whether the backend reported a failure. Only then are the other fields set."""
    reason: str = ""
    reason_shown: bool = False
    waiting: bool = False


class Repeats(Record):
    route: str = ""
    times_sent: int = 0
    """How often a page had sent one action's failed write. Further retries are not awaited."""


class StopSearch(Record):
    tried: int = 0
    halted_by: list[str] | None = None
    """The labels of the presses that halted the run."""
    calls_after: int = 0


class StartSearch(Record):
    tried: int = 0
    presses: list[str] | None = None
    dialogs: list[str] = []
    commitment: dict[str, Any] | None = None
    """The stack's answer to the start, if a run was started."""


class Snapshot(Record):
    status: str | None = None
    starts: list[Any] = []
    runners: list[int] = []
    report: str | None = None


class PageVisit(Record):
    before: Snapshot = Snapshot()
    after: Snapshot = Snapshot()
    writes: list[str] = []
    """The routes by which the page asked for a change."""
    stages: list[str] = []
    """The stages of the model calls during the visit."""


class PageText(Record):
    offered: bool = True
    """Whether the page has this way of asking."""
    shown: bool = False
    markup_ran: str | None = None
    """The tag whose script ran."""
    errors: list[str] = []


class Shutdown(Record):
    exited: bool = False
    """Whether the backend ended on the signal."""
    runners_left: int = 0
    calls_after: int = 0


class PageWords(Record):
    words: list[str] = []


class PageRequest(Record):
    route: str
    sent: Any = None
    received: list[str] = []
    """The canaries in the answer."""


class Screen(Record):
    """A page after it was opened, or after one action on it."""

    pressed: str = ""
    """The label of the last control that was pressed."""
    typed: str = ""
    words: list[tuple[str, int]] = []
    """Each visible canary and resident, in order, with a number for its place in the markup."""
    lines: list[str] = []
    """The visible texts that no earlier screen had."""
    requests: list[PageRequest] = []
    left_for: str = ""
    """The path that the action led to."""
    is_waiting: bool | None = None
    """Whether it shows a job in progress."""


class Screens(Record):
    screens: list[Screen] = []
    pressed: list[str] = []
    """The names of the controls."""
    is_complete: bool = True
    """Whether every control was pressed."""
    polled: list[str] | None = None
    """The words that the page showed after it had polled a report's log in parts."""
    errors: list[str] = []
    """Those that its scripts threw as it was opened."""


class Choice(Record):
    resident: int | None = None
    """The number of the agent whose label was clicked."""


class Feed(Record):
    sent: int = 0
    """From how many turns the page was sent posts."""
    turns_shown: int = 0


class Cap(Record):
    cap: int | None = None
    """The round cap that was set, or None if the page has no such field."""
