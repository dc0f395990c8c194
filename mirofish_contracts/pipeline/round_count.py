"""Counts a run's rounds in the provider's ledger, to check a start that claims a shortened plan.

The provider, the driver and the contracts must agree on the schedule, so it is defined here.
"""

from dataclasses import dataclass

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import DEFAULT_HOURS, DEFAULT_MINUTES, HOURS, MINUTES, Script
from mirofish_contracts.core.steps import Start
from mirofish_contracts.core.steps.browser import FindStart

_DAY = 24 * 60


@dataclass(frozen=True)
class Answer:
    """The hours and the minutes a round that the model answered."""

    hours: int
    minutes: int

    @property
    def rounds(self) -> int:
        return max(0, self.hours * 60 // self.minutes) if self.minutes > 0 else 0

    @property
    def active_hour(self) -> int | None:
        """The one hour of the day in which agents act, or None if they act in every round.

        A long run then costs a turn a day. It is the run's last hour, so one hour too many shows.
        """
        if self.hours > DEFAULT_HOURS:
            return (self.hours - 1) % 24
        return 0 if 0 < self.minutes < DEFAULT_MINUTES else None

    def turns_in(self, rounds: int, minutes: int) -> int:
        """How many turns an agent takes in a run of that many rounds of that length."""
        if self.active_hour is None:
            return max(0, rounds)
        # The schedule repeats after as many rounds as a day has minutes.
        active = [n * minutes % _DAY // 60 == self.active_hour for n in range(_DAY)]
        repeats, rest = divmod(max(0, rounds), _DAY)
        return repeats * sum(active) + sum(active[:rest])


def answer_in(script: Script) -> Answer | None:
    """The model's answer, if the script differs from the default one in nothing else."""
    times = script.replies.get("time-config", {})
    hours, minutes = times.get(HOURS, DEFAULT_HOURS), times.get(MINUTES, DEFAULT_MINUTES)
    plain = Script(agents=script.agents, pace=script.pace, replies={"time-config": times})
    if not times or times.keys() - {HOURS, MINUTES} or script != plain:
        return None
    return Answer(hours, minutes) if type(hours) is int and type(minutes) is int else None


def answer_to_check(scenario: Scenario) -> Answer | None:
    """The model's answer, if the scenario ends with a start whose claim is to be checked."""
    last = scenario.steps[-1] if scenario.steps else None
    is_uncapped = isinstance(last, Start) and not (last.max_rounds or last.trusted)
    starts = sum(isinstance(step, Start | FindStart) for step in scenario.every_step())
    if starts == 1 and (is_uncapped or isinstance(last, FindStart)):
        return answer_in(scenario.script)
    return None


def script_to_play(scenario: Scenario) -> Script:
    """The scenario's script, with the agents' schedule that makes its rounds cheap to count."""
    script, answer = scenario.script, answer_to_check(scenario)
    if not answer or answer.active_hour is None:
        return script
    replies = script.replies | {"agent-config": {"active_hours": [answer.active_hour]}}
    return script.model_copy(update={"replies": replies})


def most_turns(calls: list[Call]) -> int:
    """How many turns the busiest agent has taken."""
    return max((call.turn for call in calls if call.agent), default=0)
