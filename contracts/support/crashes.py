"""Which input a crash is due to, and crashes that a scenario met on its way to something else."""

from collections.abc import Collection, Iterator

from mirofish_contracts.core.contract import Broken, Held, Unsure
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.json_values import refusal
from mirofish_contracts.core.script import UNRECOGNISED
from mirofish_contracts.core.steps import Together


def refusal_of_input(
    history: History, act: Act, place: str = "", *, stages: Collection[str] = ()
) -> Held | Broken | Unsure:
    """As `refusal`, unless the step may have failed over another input than the contract's own.

    `stages` are those whose odd replies are the contract's own input.
    """
    script = history.scenario.script
    for call in reversed(history.calls):
        is_odd = call.fault or call.stage in (*script.replies, *script.verbatim)
        # We answer a call that we do not know with a placeholder, which a job may trip over.
        is_odd = is_odd or (call.stage == UNRECOGNISED and call.at >= act.began)
        if is_odd and call.at <= act.ended and call.stage not in stages:
            remedy = "`doctor` proposes a rule" if call.stage == UNRECOGNISED else "Try without it"
            seen = f"the {act.step.name} failed after an odd {call.stage} reply: {act.detail}"
            return Unsure(f"{seen}. {remedy}")
    return refusal(act, place)


def unprovoked_crashes(history: History) -> Iterator[tuple[Act, Exchange]]:
    """What an odd reply or a fault provokes is for the contract that asked for it."""
    for act in history.acts:
        provoked = any(call.fault and call.at <= act.ended for call in history.calls)
        if provoked or history.scenario.script.replies or history.scenario.script.verbatim:
            return
        for answer in act.exchanges:
            if answer.outcome == "crashed" and not answer.retried:
                yield act, answer


def follows_a_race(history: History, act: Act) -> bool:
    """Or is a part of one."""
    return any(race.began <= act.began for race in history.acts_of(Together))
