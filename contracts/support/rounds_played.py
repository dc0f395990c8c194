"""Whether a run played the plan that its start claimed, or the one that the model answered."""

from dataclasses import dataclass

from contracts.support.runs import stored_config
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.script import HOURS, MINUTES
from mirofish_contracts.core.steps import CountRounds
from mirofish_contracts.pipeline.round_count import Answer, answer_in, most_turns
from mirofish_contracts.pipeline.transitions import agent_calls, run_state


@dataclass(frozen=True)
class Played:
    """The result of counting the rounds. With no `answer` and no `doubt`, the claim is true."""

    answer: Answer | None = None
    """The model's plan, if the runner followed it in spite of the claim."""
    seen: str = ""
    tentative: bool = False
    """Whether the evidence is only missing turns, which a skipped turn would explain too."""
    doubt: str = ""


def played(history: History) -> Played:
    """Compares the turns in the ledger with the start's claim and with the model's answer."""
    count, answer = history.act(CountRounds), answer_in(history.scenario.script)
    if not (count and answer and isinstance(claim := count.step, CountRounds)):
        return Played()
    taken = most_turns(agent_calls(history))
    claimed = f"/start claimed {claim.rounds} rounds of {claim.minutes} minutes"
    plan = f"the model's {answer.hours} hours at {answer.minutes} minutes a round"
    if answer.rounds >= taken > claim.rounds + 1:
        return Played(answer, f"{claimed}, and the runner played past them, as in {plan}")
    if count.outcome != "done" or run_state(history, count) == "failed":
        why = f"{count.detail}. Raise timing.job" if count.detail else "the run failed. See its log"
        return Played(doubt=f"{claimed}, and they could not be counted: {why}")
    as_claimed = answer.turns_in(claim.rounds, claim.minutes)
    # A stack that ignores active hours gives an agent a turn in every round.
    if taken in (as_claimed, claim.rounds):
        return Played()
    counted = f"{claimed}, which give an agent {as_claimed} turns, and the ledger has {taken}"
    if taken == answer.turns_in(answer.rounds, answer.minutes):
        return Played(answer, f"{counted}: the runner played {plan}", taken < as_claimed)
    shown = mapping(stored_config(history).get("time_config"))
    if (shown.get(HOURS), shown.get(MINUTES)) == (answer.hours, answer.minutes):
        remedy = "Store the limited values in the configuration too"
        return Played(doubt=f"{counted}, while the configuration keeps {plan}. {remedy}")
    return Played()
