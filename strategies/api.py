"""Puts generated requests in an order in which each finds the things that it needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.steps.api import (
    FIXTURES,
    SEEDED,
    CheckRoutes,
    Fixture,
    Request,
    Seed,
    seeded,
)
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import Api, Operation
from strategies import api_cases as cases
from strategies.api_random import is_varied, requests, walks

AStep = TypeVar("AStep", bound=Step)

Sample = Callable[[st.SearchStrategy[Any], int], Sequence[Any]]
"""Draws up to that many values of a strategy."""

AFTER_A_RUN = ("run", "report")
# A stop finds the run that a start has left, and a report may want the run closed.
LAST = (routes.CLOSE, routes.GENERATE_REPORT, routes.START, routes.STOP)


def without_a_run(api: Api, sample: Sample) -> Scenario:
    """Every kind of mistake, then some chance. Its one runner is stopped before it has loaded.

    A wrong value in a write can find what the fixed cases do not, so chance leaves those out.
    """
    drawn = _drawn(api, sample, 60, wrong_writes=False)
    steps: list[Step] = []
    # Reads come first, because a write that should have been refused can spoil any list.
    for writes in (False, True):
        for operation in _in_order(api):
            if operation.writes == writes:
                steps += _fixed_cases(operation)
        steps += [each for each in drawn if each.writes == writes]
    steps += _walks(api, sample, 3)
    thrifty = _scenario(api, (_with(each, thrifty=True) for each in steps))
    return thrifty.model_copy(update={"cold": True})


def after_a_run(api: Api) -> Scenario:
    """Every operation that has more to show after a run. One runner serves them all."""
    operations = _in_order(api)
    steps: list[Step] = [Seed(stage="run")]
    for operation in operations:
        if operation.writes and operation.needs == "run":
            steps += _costly_cases(operation)
    steps.append(Seed(stage="report"))
    for operation in operations:
        if not operation.writes and operation.needs not in ("project", "graph"):
            first = cases.example(operation)
            steps.append(first if operation.needs in AFTER_A_RUN else _with(first, input="valid"))
            steps += [each for each in cases.variations(operation) if each.field not in SEEDED]
    for operation in sorted(operations, key=lambda each: each.method == "DELETE"):
        if operation.writes and operation.needs == "report":
            steps += (_deleting if operation.method == "DELETE" else _costly_cases)(operation)
    return _scenario(api, steps)


def at_random(api: Api, sample: Sample) -> Scenario:
    """Random requests, then random walks. It has at most one runner at a time."""
    drawn = _drawn(api, sample, 400, wrong_writes=True)
    return _scenario(api, [*drawn, *_walks(api, sample, 15)])


def _fixed_cases(operation: Operation) -> Iterator[Step]:
    mistakes = [*cases.with_unknown_ids(operation), *cases.malformed(operation)]
    example, varied = cases.example(operation), list(cases.variations(operation))
    if _names_a_report(operation):
        tries = mistakes
    elif operation.method == "DELETE":
        yield Seed(stage=_cheap_stage(operation))
        yield from _deleting(operation)
        tries = mistakes
    elif operation.needs in AFTER_A_RUN:
        cheap = [each for each in varied if each.input == "valid" or each.field in SEEDED]
        tries = [*mistakes, _with(example, input="valid"), *cheap]
    elif operation.route == routes.START:
        # Only the first that is accepted is sent, so the wrong ones must have their turn before.
        tries = [*mistakes, *(each for each in varied if each.input == "invalid"), example]
        tries += [each for each in varied if each.input == "doubtful"]
    else:
        tries = [example, *mistakes, *varied]
    yield from (_seeded(operation, each) for each in tries)


def _costly_cases(operation: Operation) -> Iterator[Request]:
    """Each waits for the runner or a job, so beside the example only plainly wrong ones go."""
    yield cases.example(operation)
    for each in cases.variations(operation):
        if each.input == "invalid" and each.field not in SEEDED:
            yield each


def _deleting(deletion: Operation) -> Iterator[Request]:
    """Deletes a thing, then names it to every operation that takes its id."""
    example = cases.example(deletion)
    yield example
    for name in [name for name, value in example.path.items() if value == seeded(name)][-1:]:
        for operation in _in_order(deletion.api):
            yield from cases.with_deleted_id(operation, name)


def _drawn(api: Api, sample: Sample, count: int, *, wrong_writes: bool) -> list[Request]:
    pool = [
        requests(operation, valid=valid)
        for operation in api.operations.values()
        if is_varied(operation) and not _names_a_report(operation)
        for valid in (True, False)
        if valid or wrong_writes or not operation.writes
    ]
    drawn = sample(st.one_of(pool), count)
    return [
        _seeded(operation, each)
        for operation in _in_order(api)
        for each in drawn
        if each.route == operation.route
    ]


def _walks(api: Api, sample: Sample, count: int) -> Iterator[Step]:
    for walk in sample(walks(api), count):
        yield Seed(stage="nothing")
        yield from walk


def _in_order(api: Api) -> list[Operation]:
    """Reads before writes, and then so that little is seeded twice."""

    def rank(operation: Operation) -> tuple[bool, int, int]:
        last = LAST.index(operation.route) if operation.route in LAST else -1
        return operation.writes, last, FIXTURES.index(_cheap_stage(operation))

    return sorted(api.operations.values(), key=rank)


def _cheap_stage(operation: Operation) -> Fixture:
    if operation.needs in AFTER_A_RUN or (operation.needs == "nothing" and not operation.writes):
        return "prepared"
    return operation.needs


def _names_a_report(operation: Operation) -> bool:
    return any(SEEDED.get(field.name) == "report" for field in operation.fields)


def _seeded(operation: Operation, request: Request) -> Request:
    """A request that names a thing needs it, and a list needs something to list."""
    lists = operation.needs == "nothing" and not operation.writes
    needs = _cheap_stage(operation) if lists or request.names_a_thing else "nothing"
    return _with(request, needs=needs)


def _with(step: AStep, **changes: object) -> AStep:
    return step.model_copy(update=changes) if isinstance(step, Request) else step


def _scenario(api: Api, steps: Iterable[Step]) -> Scenario:
    return Scenario(steps=(CheckRoutes(routes=tuple(api.operations)), *steps), alone=True)
