"""The checks that let a contract judge stored evidence."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from mirofish_contracts.driver.stored.evidence import StoredReport, StoredRun
from mirofish_contracts.model.judging import Broken, Held

Check = TypeVar("Check", bound=Callable[[Any], Iterable[Held | Broken]])
Subject = StoredRun | StoredReport


@dataclass(frozen=True)
class StoredCheck:
    kinds: tuple[type[Subject], ...]
    check: Callable[[Any], Iterable[Held | Broken]]
    promise: str


STORED_CHECKS: dict[str, StoredCheck] = {}


def stored(contract_id: str, *kinds: type[Subject], promise: str = "") -> Callable[[Check], Check]:
    """Registers a check. It yields nothing where the files cannot decide.

    `promise` replaces the contract's own, where the files are held to another form of it.
    """

    def register(check: Check) -> Check:
        STORED_CHECKS[contract_id] = StoredCheck(kinds, check, promise)
        return check

    return register
