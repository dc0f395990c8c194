"""Shrinks a scenario by leaving parts out. It needs no strategy, so it serves fixed examples too.

All ways to remove one part are tried in parallel, which suits scenarios that mostly wait.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import (
    AwaitAgents,
    CrashBackend,
    During,
    Start,
    Step,
    Switch,
    Together,
)
from mirofish_contracts.engine.judge import Judgement, Key
from mirofish_contracts.pipeline.model import is_playable
from mirofish_contracts.pipeline.parts import split_by_simulation

T = TypeVar("T")
Attempts = Callable[[Sequence[Scenario]], list[Judgement | None]]
"""Runs them all. None stands for one that there was no time for."""


def reduce(
    judgement: Judgement, key: Key, attempts: Attempts, tries: int
) -> tuple[Judgement, bool]:
    """Returns the smallest example found, and whether nothing more can be removed from it."""
    while True:
        scenario = Scenario.model_validate(judgement.violations[key].scenario)
        distinct = {each.key(): each for each in smaller_than(scenario)}
        candidates = sorted(distinct.values(), key=lambda each: len(str(each)))
        outcomes = attempts(candidates[:tries])
        showing = [each for each in outcomes if each and key in each.violations]
        if not showing:
            return judgement, len(candidates) <= tries and all(outcomes)
        judgement, tries = showing[0], tries - len(outcomes)
        # Steps that can each be removed can often be removed together, which saves passes.
        shortest = _without_all_removable(scenario, [each.scenario for each in showing])
        if tries and len(shortest.steps) < len(scenario.steps) - 1:
            (outcome,), tries = attempts([shortest]), tries - 1
            judgement = outcome if outcome and key in outcome.violations else judgement


def _without_all_removable(scenario: Scenario, smaller: Sequence[Scenario]) -> Scenario:
    removable = [each.steps for each in smaller]
    others = _without_one(scenario.steps)
    kept = [
        step for step, rest in zip(scenario.steps, others, strict=True) if rest not in removable
    ]
    return _with_steps(scenario, tuple(kept) or scenario.steps[:1])


def _with_steps(scenario: Scenario, steps: tuple[Step, ...]) -> Scenario:
    shorter = scenario.model_copy(update={"steps": steps})
    lost_its_crash = scenario.has(CrashBackend) and not shorter.has(CrashBackend)
    return shorter.model_copy(update={"alone": scenario.alone and not lost_its_crash})


def smaller_than(scenario: Scenario) -> Iterator[Scenario]:
    """Yields the scenario with one part removed or simplified, in every possible way."""
    script, plain = scenario.script, Scenario()

    def changed(**changes: Any) -> Scenario:
        return scenario.model_copy(update=changes)

    def with_script(**changes: Any) -> Scenario:
        return changed(script=script.model_copy(update=changes))

    for steps in (*_fewer_simulations(scenario.steps), *_fewer_steps(scenario.steps)):
        # What a contract finds after an impossible order of steps is not the same violation.
        if not script.canaries or is_playable(steps):
            yield _with_steps(scenario, steps)
    if script.canaries:
        return  # Its documents, request and replies must fit each other.
    yield from (with_script(faults=faults) for faults in _without_one(script.faults))
    if not script.window:
        stages = _without_one(tuple(script.replies.items()))
        yield from (with_script(replies=dict(replies)) for replies in stages)
    if script.prose:
        yield with_script(prose=script.prose[: len(script.prose) // 2])
    if script.agents > plain.script.agents:
        yield with_script(agents=max(plain.script.agents, script.agents // 2))
    if len(scenario.documents) > 1:
        yield from (changed(documents=rest) for rest in _without_one(scenario.documents))
    elif scenario.documents != plain.documents:
        yield changed(documents=plain.documents)
    if scenario.request != plain.request and not scenario.horizon:
        yield changed(request=plain.request)


def _fewer_simulations(steps: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    """Yields the steps up to each switch, and those of each simulation with what it shares."""
    yield from (steps[:index] for index, step in enumerate(steps) if isinstance(step, Switch))
    by_number = split_by_simulation(steps, lambda step: step)
    yield from (tuple(own) for own in by_number.values() if len(by_number) > 1)


def _fewer_steps(steps: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    for index, step in enumerate(steps):
        before, after = steps[:index], steps[index + 1 :]
        # Such a step creates the ids that later ones need.
        if not (step.is_needed_later and after) and (before or after):
            yield (*before, *after)
        yield from ((*before, simpler, *after) for simpler in _simpler(step))


def _simpler(step: Step) -> Iterator[Step]:
    if isinstance(step, Together):
        yield from step.steps
        for index, inner in enumerate(step.steps):
            for simpler in _simpler(inner):
                yield Together(steps=(*step.steps[:index], simpler, *step.steps[index + 1 :]))
    elif isinstance(step, During):
        yield step.job
        yield from (step.model_copy(update={"steps": rest}) for rest in _without_one(step.steps))
    elif isinstance(step, AwaitAgents) and step.calls > 1:
        yield AwaitAgents()
    elif isinstance(step, Start):
        # The cap stays, since without it a run is longer.
        for name in step.model_dump(exclude_defaults=True).keys() - {"do", "max_rounds"}:
            yield step.model_copy(update={name: Start.model_fields[name].default})


def _without_one(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    return (items[:index] + items[index + 1 :] for index in range(len(items)))
