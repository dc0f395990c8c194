"""How agents' requests grow from turn to turn. The driver and the contracts both measure it."""

import itertools
import math
import statistics

from mirofish_contracts.core.history import Call, History
from mirofish_contracts.core.script import TOO_LONG

# A stack may trim only after a refusal, which can take it a turn or two.
_TURNS_TO_RECOVER = 2
_MIN_TURNS = 4
# Few, because camel-ai slows to minutes a turn once it trims by tokens.
_STABLE_TURNS = 5


class Growth:
    """The sizes of one agent's requests, by the last request of each turn."""

    def __init__(self, agent: str, calls: list[Call], window: int, natural_turns: int) -> None:
        """`natural_turns` are those before the agent is made to write long posts."""
        self.agent, self.calls = agent, calls
        self.window, self.natural_turns = window, natural_turns
        self.is_measurable = len(calls) >= _MIN_TURNS
        self.forgets = any(call.forgot for call in calls)
        refused = list(itertools.takewhile(lambda call: call.fault == TOO_LONG, reversed(calls)))
        self.overflow_turn = refused[-1].turn if refused else None
        self.overflows = bool(refused) and (
            not self.forgets or refused[0].turn - refused[-1].turn >= _TURNS_TO_RECOVER
        )
        natural = [call for call in calls if call.turn <= natural_turns and call.fault != TOO_LONG]
        # The first half is left out of the fit, since the feed is still filling then.
        late = natural[len(natural) // 2 :]
        turns, tokens = [call.turn for call in late], [call.tokens for call in late]
        self.slope, self._intercept = 0.0, float(calls[0].tokens)
        if len(late) > 1:
            self.slope, self._intercept = statistics.linear_regression(turns, tokens)

    def projected_round(self) -> int | None:
        """The round in which the requests would exceed the window, if they grow."""
        room = self.window - self.calls[-1].reserved
        return math.ceil((room - self._intercept) / self.slope) if self.slope >= 1 else None

    @property
    def is_growing(self) -> bool:
        """Whether the requests never shrank, and still grow at the end."""
        tokens, quarter = [call.tokens for call in self.calls], len(self.calls) // 4
        never_fell = all(later >= earlier * 0.9 for earlier, later in itertools.pairwise(tokens))
        early, late = tokens[2 * quarter] - tokens[quarter], tokens[-1] - tokens[-1 - quarter // 2]
        return self.is_measurable and never_fell and early > tokens[0] / 10 and late > early / 4


def _by_agent(calls: list[Call]) -> dict[str, list[Call]]:
    agents = sorted({call.agent for call in calls if call.agent})
    return {agent: [call for call in calls if call.agent == agent] for agent in agents}


def growths(history: History) -> list[Growth]:
    """Each agent's growth, in a scenario that sets a window."""
    script, found = history.scenario.script, []
    for agent, calls in _by_agent(history.calls_at("agent")).items() if script.window else ():
        last = list({call.turn: call for call in calls}.values())
        found.append(Growth(agent, last, script.window or 0, script.swell_after or len(last)))
    return found


def has_stopped_growing(calls: list[Call]) -> bool:
    """Whether each agent's latest requests succeed, and are no larger than its earlier ones."""

    def is_stable(own: list[Call]) -> bool:
        latest = [call for call in own if call.turn > own[-1].turn - _STABLE_TURNS]
        peak = max((call.tokens for call in own[: -len(latest)]), default=0)
        return all(not call.fault and call.tokens <= peak * 1.01 for call in latest)

    by_agent = _by_agent(calls)
    return bool(by_agent) and all(map(is_stable, by_agent.values()))
