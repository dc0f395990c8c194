"""The plan of one run, which the controller makes and sends to every worker."""

from dataclasses import dataclass
from pathlib import Path

from mirofish_contracts.core.data import Value
from mirofish_contracts.core.settings import Settings


class Plan(Value):
    settings: Settings
    seed: int = 0
    contracts: tuple[str, ...] = ()
    """The ids that are selected and not switched off."""
    switched_off: dict[str, str] = {}
    deadline: float | None = None
    """On the monotonic clock, which all workers share."""
    shard: tuple[int, int] | None = None
    pinned: bool = True
    scale: int = 1
    since: str | None = None
    """The commit before the change, if the stack is a checkout in git."""
    fork_server: Path | None = None
    """The folder of the fork server that all workers share."""


@dataclass
class Property:
    name: str
    contracts: list[str]
    seconds: float
    """About how long it takes in the gate, on a real stack."""
    selected: bool = True
