"""Whether agents' requests have stopped growing. The driver and the contracts must agree on it."""

from mirofish_contracts.core.history import Call

# Few, because camel-ai slows to minutes a turn once it trims by tokens.
_LEVEL_TURNS = 5


def has_stopped_growing(calls: list[Call]) -> bool:
    """Whether each agent's latest requests pass, and are no larger than before."""
    by_agent: dict[str, list[Call]] = {}
    for call in calls:
        if call.agent:
            by_agent.setdefault(call.agent, []).append(call)

    def is_level(own: list[Call]) -> bool:
        latest = [call for call in own if call.turn > own[-1].turn - _LEVEL_TURNS]
        peak = max((call.tokens for call in own[: -len(latest)]), default=0)
        return all(not c.fault and c.tokens <= peak * 1.01 for c in latest)

    return bool(by_agent) and all(map(is_level, by_agent.values()))
