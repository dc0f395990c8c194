"""Attributes a crash to its cause: the input under test, an injected fault, or the stack."""

from collections.abc import Collection, Iterator

from mirofish_contracts.core.contract import Broken, Held, Unsure
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.json_values import refusal
from mirofish_contracts.core.script import UNRECOGNISED
from mirofish_contracts.core.steps import Together
from mirofish_contracts.core.steps.disruptions import Begin


def refusal_of_input(
    history: History, act: Act, place: str = "", *, stages: Collection[str] = ()
) -> Held | Broken | Unsure:
    """Judges a failed step as `refusal` does, unless an unusual reply may have caused the failure.

    Unusual replies of the given `stages` are the contract's own input, and excuse nothing.
    """
    script = history.scenario.script
    for call in reversed(history.calls):
        is_scripted = call.fault or call.stage in (*script.replies, *script.verbatim)
        # An unrecognised call is answered with a placeholder, which can break a job.
        is_placeholder = call.stage == UNRECOGNISED and call.at >= act.began
        if (is_scripted or is_placeholder) and call.at <= act.ended and call.stage not in stages:
            remedy = "`doctor` proposes a rule" if call.stage == UNRECOGNISED else "Try without it"
            seen = f"the {act.step.name} failed after an unusual {call.stage} reply: {act.detail}"
            return Unsure(f"{seen}. {remedy}")
    return refusal(act, place)


def unprovoked_crashes(history: History) -> Iterator[tuple[Act, Exchange]]:
    """Yields the crashes that came before any fault or unusual reply could explain them."""
    script = history.scenario.script
    for act in history.acts:
        provoked = any(call.fault and call.at <= act.ended for call in history.calls)
        # The replies of a scenario with canaries are all legal.
        if provoked or script.verbatim or (script.replies and not script.canaries):
            return
        for answer in act.exchanges:
            if answer.outcome == "crashed" and not answer.retried:
                yield act, answer


def follows_a_race(history: History, act: Act) -> bool:
    """Whether the act is one of several concurrent calls, or comes after such calls."""
    races = (each for each in history.acts if each.step.has(Together | Begin))
    return any(race.began <= act.began for race in races)
