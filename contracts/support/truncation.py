"""Keeps text that the suite cut from a history from counting as the stack's loss."""

import functools
from collections.abc import Callable, Iterator

from mirofish_contracts.core.contract import Broken, Check, Finding, Unsure
from mirofish_contracts.core.history import History


def reads_whole_texts(*stages: str) -> Callable[[Check], Check]:
    """Decorates a check that searches the prompts of those stages, or by default every text.

    If the history has not kept them whole, its violations become inconclusive.
    """

    def guard(check: Check) -> Check:
        @functools.wraps(check)
        def guarded(history: History) -> Iterator[Finding]:
            gap = history.dropped(*stages)
            for finding in check(history):
                if gap and isinstance(finding, Broken) and finding.cause != "crashed":
                    yield Unsure(f"{gap}, so it cannot tell what arrived. Use a smaller input")
                else:
                    yield finding

        return guarded

    return guard
