"""Keeps what the suite left out of a history from being taken for a loss of the stack's."""

import functools
from collections.abc import Callable, Iterator

from mirofish_contracts.core.contract import Broken, Check, Finding, Row, Unsure
from mirofish_contracts.core.history import History
from mirofish_contracts.core.results import FLOWS_TABLE


def reads_whole_texts(*stages: str) -> Callable[[Check], Check]:
    """For a check that searches the prompts and replies of those stages, or else every text.

    If the history lacks some of them, what it would call broken is inconclusive.
    """

    def guard(check: Check) -> Check:
        @functools.wraps(check)
        def guarded(history: History) -> Iterator[Finding]:
            gap = history.dropped(*stages)
            for finding in check(history):
                if gap and isinstance(finding, Broken) and finding.cause != "crashed":
                    yield Unsure(f"{gap}, so it cannot tell what arrived. Use a smaller input")
                elif not (gap and isinstance(finding, Row) and finding.table == FLOWS_TABLE):
                    yield finding

        return guarded

    return guard
