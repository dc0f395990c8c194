"""Crashes that a scenario met on its way to something else."""

from collections.abc import Iterator

from mirofish_contracts.model.history import Act, Exchange, History
from mirofish_contracts.model.steps import Together


def unprovoked_crashes(history: History) -> Iterator[tuple[Act, Exchange]]:
    """What an odd reply or a fault provokes is for the contract that asked for it."""
    for act in history.acts:
        provoked = any(call.fault and call.at <= act.ended for call in history.calls)
        if provoked or history.scenario.script.replies:
            return
        for answer in act.exchanges:
            if answer.outcome == "crashed" and not answer.retried:
                yield act, answer


def follows_a_race(history: History, act: Act) -> bool:
    """Or is a part of one."""
    return any(race.began <= act.began for race in history.acts_of(Together))
