"""What a stack's files say about one simulation or report. None stands for "no file tells"."""

from dataclasses import dataclass, field

from mirofish_contracts.model.settings import Limits

ENDED = ("completed", "failed", "stopped")


@dataclass(frozen=True)
class Claim:
    """How one file says that the work stands."""

    status: str = ""
    error: str = ""
    admits_trouble: bool = False
    """Whether it holds an error, a warning or the like."""


@dataclass(frozen=True)
class Progress(Claim):
    """`run_state.json`"""

    round: float | None = None
    total_rounds: float | None = None
    simulated_hours: float | None = None
    actions: float | None = None


@dataclass
class ActionLog:
    """One platform's `actions.jsonl`, from its latest start."""

    round: int = 0
    """The last round that ended."""
    actions: int = 0
    agent_actions: int = 0
    """Without the opening posts, which need no provider."""
    earlier_actions: int = 0
    """Those before the latest start."""


@dataclass
class ProviderErrors:
    """The calls in `simulation.log` that failed for good."""

    count: int = 0
    too_long: int = 0
    """How many of them were refused for their length."""
    window: int | None = None


@dataclass
class StoredRun:
    limits: Limits = field(default_factory=Limits)
    state: Claim | None = None
    progress: Progress | None = None
    hours: float | None = None
    minutes_per_round: float | None = None
    population: dict[str, int] = field(default_factory=dict)
    """How many entities, profiles and agent configs there are, once it is prepared."""
    logs: list[ActionLog] = field(default_factory=list)
    """Empty if one of them is damaged, since the totals would then be wrong."""
    provider_errors: ProviderErrors | None = None

    @property
    def claims(self) -> list[Claim]:
        return [each for each in (self.state, self.progress) if each]

    @property
    def ending(self) -> str:
        """The runner's last status, or nothing if it never started or may still be running."""
        return self.progress.status if self.progress and self.progress.status in ENDED else ""

    @property
    def admits_trouble(self) -> bool:
        return any(each.admits_trouble for each in self.claims)


@dataclass
class StoredReport:
    state: Claim | None = None
    text: str | None = None

    @property
    def claims(self) -> list[Claim]:
        return [self.state] if self.state else []
