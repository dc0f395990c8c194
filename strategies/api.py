"""Puts generated requests in an order in which each finds the things that it needs."""

from collections.abc import Iterable, Iterator

from hypothesis import strategies as st

from mirofish_contracts import routes
from mirofish_contracts.fuzzing.schema import Api, Operation
from mirofish_contracts.fuzzing.steps import (
    SEEDED,
    STAGES,
    UNKNOWN,
    Request,
    Seed,
    Stage,
    seeded,
)
from mirofish_contracts.scenario import Scenario
from mirofish_contracts.steps import Step
from strategies import api_cases as cases
from strategies.api_random import requests, sample, varied, walks

AFTER_A_RUN = ("run", "report")


def without_a_run(api: Api) -> Scenario:
    """Every kind of mistake, on things that cost no runner to seed."""
    steps: list[Step] = []
    for operation in _in_order(api.operations.values()):
        if _names_a_report(operation):
            steps += cases.with_unknown_ids(operation)
            continue
        example = cases.example(operation)
        if operation.needs in AFTER_A_RUN:
            example = example.model_copy(update={"input": "valid"})
        if operation.method == "DELETE":
            steps += [Seed(stage=operation.needs), *_deleting(api, operation)]
        else:
            steps += _seeded(operation, [example, *cases.variations(operation)])
        steps += _seeded(operation, [*cases.with_unknown_ids(operation)])
        steps += _seeded(operation, [*cases.malformed(operation)])
    return _scenario(steps)


def after_a_run(api: Api) -> Scenario:
    """Every operation that has more to show after a run. One runner serves them all."""
    operations = list(api.operations.values())
    steps: list[Step] = [Seed(stage="report")]
    for operation in operations:
        if not operation.writes:
            tries = [cases.example(operation), *cases.variations(operation)]
            if operation.needs not in AFTER_A_RUN:
                tries[0] = tries[0].model_copy(update={"input": "valid"})
            steps += tries if operation.needs not in ("project", "graph") else []
    writes = [each for each in operations if each.writes and each.needs in AFTER_A_RUN]
    for operation in writes:
        if operation.method != "DELETE" and operation.route != routes.CLOSE:
            steps.append(cases.example(operation))
            # Each of these waits for the runner or a job, so only the plainly wrong ones are sent.
            steps += [each for each in cases.variations(operation) if each.input == "invalid"]
    steps += [cases.example(each) for each in writes if each.route == routes.CLOSE]
    for operation in writes:
        if operation.method == "DELETE":
            steps += _deleting(api, operation)
    return _scenario(steps)


def at_random(api: Api, seed: int, *, singles: int, walked: int, wrong_writes: bool) -> Scenario:
    """Random requests, then random walks.

    A wrong value in a write can find what the fixed cases do not, so a gate leaves those out.
    """
    pool = [
        requests(operation, valid=valid)
        for operation in api.operations.values()
        if varied(operation) and not _names_a_report(operation)
        for valid in (True, False)
        if valid or wrong_writes or not operation.writes
    ]
    drawn = sample(st.one_of(pool), singles, seed)
    steps: list[Step] = []
    for operation in _in_order(api.operations.values()):
        steps += _seeded(operation, [each for each in drawn if each.route == operation.route])
    for walk in sample(walks(api), walked, seed):
        steps += [Seed(stage="nothing"), *walk]
    return _scenario(steps)


def _in_order(operations: Iterable[Operation]) -> list[Operation]:
    """Reads first, because a write that should have been refused can spoil any list."""
    return sorted(operations, key=lambda each: (each.writes, STAGES.index(_cheap_stage(each))))


def _cheap_stage(operation: Operation) -> Stage:
    if operation.needs in AFTER_A_RUN or (operation.needs == "nothing" and not operation.writes):
        return "prepared"
    return operation.needs


def _names_a_report(operation: Operation) -> bool:
    return any(SEEDED.get(field.name) == "report" for field in operation.fields)


def _seeded(operation: Operation, tries: list[Request]) -> Iterator[Step]:
    """The requests, with fresh things before each that may find them spoilt."""
    stage = _cheap_stage(operation)
    for number, request in enumerate(tries):
        if request.placeholders() - {UNKNOWN} if operation.writes else number == 0:
            yield Seed(stage=stage)
        yield request


def _deleting(api: Api, deletion: Operation) -> Iterator[Request]:
    """Deletes a thing, then names it to every operation that takes its id."""
    example = cases.example(deletion)
    yield example
    for name in [name for name, value in example.path.items() if value == seeded(name)][-1:]:
        for operation in _in_order(api.operations.values()):
            yield from cases.with_deleted_id(operation, name)


def _scenario(steps: Iterable[Step]) -> Scenario:
    return Scenario(steps=tuple(steps), alone=True)
