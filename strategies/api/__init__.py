"""The scenarios of `api.*`: requests in an order in which each finds the fixtures that it needs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from hypothesis import strategies as st

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.steps import Step
from mirofish_contracts.core.steps.api import (
    SEEDED,
    CheckRoutes,
    Fixture,
    Request,
    Seed,
    deleted,
    rank,
)
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.openapi import Api, Operation
from strategies.api.drawn import requests, walks
from strategies.api.fixed import example_values, mistakes, request, variations

Sample = Callable[[st.SearchStrategy[Any], int], Sequence[Any]]
"""Draws up to that many values of a strategy."""

AFTER_A_RUN = ("run", "report")
# A stop needs the run that a start has left, and a report may need the run closed.
LAST = (routes.CLOSE, routes.GENERATE_REPORT, routes.START, routes.STOP)


def without_a_run(api: Api, sample: Sample) -> Scenario:
    """Every kind of mistake, and some drawn requests. Its one runner is stopped as it loads."""
    # A drawn wrong value in a write could show a place that depends on the seed.
    drawn = _drawn(api, sample, 60, wrong_writes=False)
    steps: list[Step] = []
    # Reads come first, because a write that should have been refused can break any list.
    for writes in (False, True):
        for operation in _in_order(api):
            if operation.writes == writes:
                steps += _fixed(operation)
        steps += [each for each in drawn if each.writes == writes]
    steps += _walks(api, sample, 3)
    limited = (
        s.model_copy(update={"one_run_only": True}) if isinstance(s, Request) else s for s in steps
    )
    return _scenario(api, limited, cold=True).model_copy(update={"title": "the API"})


def after_a_run(api: Api) -> Scenario:
    """Every operation that has more to show after a run. One runner serves them all."""
    operations = _in_order(api)
    steps: list[Step] = [Seed(fixture="run")]
    for operation in operations:
        if operation.writes and operation.needs == "run":
            steps += _costly(operation)
    steps.append(Seed(fixture="report"))
    for operation in operations:
        if not operation.writes and operation.needs not in ("project", "graph"):
            steps.append(
                request(operation, "example" if operation.needs in AFTER_A_RUN else "valid")
            )
            steps += [each for each in variations(operation) if each.field not in SEEDED]
    for operation in sorted(operations, key=lambda each: each.method == "DELETE"):
        if operation.writes and operation.needs == "report":
            steps += _deleting(operation) if operation.method == "DELETE" else _costly(operation)
    return _scenario(api, steps).model_copy(update={"title": "the API after a run"})


def at_random(api: Api, sample: Sample) -> Scenario:
    """Drawn requests, then drawn walks. It has at most one runner at a time."""
    return _scenario(api, [*_drawn(api, sample, 400, wrong_writes=True), *_walks(api, sample, 15)])


def _fixed(operation: Operation) -> Iterator[Step]:
    """Yields the operation's fixed requests that need no finished run."""
    tries = list(mistakes(operation))
    varied = list(variations(operation))
    if _names_a_report(operation):
        pass  # `after_a_run` sends the rest.
    elif operation.method == "DELETE":
        yield Seed(fixture=_fixture_for(operation))
        yield from _deleting(operation)
    elif operation.needs in AFTER_A_RUN:
        tries.append(request(operation, "valid"))
        tries += [each for each in varied if each.input == "valid" or each.field in SEEDED]
    elif operation.route == routes.START:
        # No start is sent after one is accepted, so the invalid ones go first.
        tries += [each for each in varied if each.input == "invalid"]
        tries.append(request(operation, "example"))
        tries += [each for each in varied if each.input == "doubtful"]
    else:
        tries = [request(operation, "example"), *tries, *varied]
    yield from (_with_needs(operation, each) for each in tries)


def _costly(operation: Operation) -> Iterator[Request]:
    """Yields only the example and the invalid requests, since each waits for a runner or a job."""
    yield request(operation, "example")
    yield from (r for r in variations(operation) if r.input == "invalid" and r.field not in SEEDED)


def _deleting(deletion: Operation) -> Iterator[Request]:
    """Yields the deletion, then each operation that requires the deleted id."""
    yield request(deletion, "example")
    for name in [each.name for each in deletion.ids if each.location == "path"][-1:]:
        for operation in _in_order(deletion.api):
            if name in example_values(operation):
                yield request(operation, "deleted-id", {name: deleted(name)}, name)


def _drawn(api: Api, sample: Sample, count: int, *, wrong_writes: bool) -> list[Request]:
    strategies = [
        requests(operation, valid=valid)
        for operation in api.operations.values()
        if operation.fields != operation.ids and not _names_a_report(operation)
        for valid in (True, False)
        if valid or wrong_writes or not operation.writes
    ]
    drawn = sample(st.one_of(strategies), count)
    return [
        _with_needs(op, each) for op in _in_order(api) for each in drawn if each.route == op.route
    ]


def _walks(api: Api, sample: Sample, count: int) -> list[Step]:
    return [step for walk in sample(walks(api), count) for step in (Seed(fixture="nothing"), *walk)]


def _in_order(api: Api) -> list[Operation]:
    """The operations with reads before writes, and then so that little is seeded twice."""

    def position(operation: Operation) -> tuple[bool, int, int]:
        last = LAST.index(operation.route) if operation.route in LAST else -1
        return operation.writes, last, rank(_fixture_for(operation))

    return sorted(api.operations.values(), key=position)


def _fixture_for(operation: Operation) -> Fixture:
    """What to seed for the operation in a scenario that has no run."""
    return "prepared" if operation.needs in AFTER_A_RUN or _lists(operation) else operation.needs


def _lists(operation: Operation) -> bool:
    return operation.needs == "nothing" and not operation.writes


def _names_a_report(operation: Operation) -> bool:
    return any(SEEDED[each.name] == "report" for each in operation.ids)


def _with_needs(operation: Operation, step: Request) -> Request:
    """The request with its fixture. A list needs one too, to have something to list."""
    needs = _fixture_for(operation) if step.names_a_fixture or _lists(operation) else "nothing"
    return step.model_copy(update={"needs": needs})


def _scenario(api: Api, steps: Iterable[Step], *, cold: bool = False) -> Scenario:
    return Scenario(
        steps=(CheckRoutes(routes=tuple(api.operations)), *steps), alone=True, cold=cold
    )
