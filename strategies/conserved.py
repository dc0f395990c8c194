"""Scenarios with a canary in each thing: several files, many entities, every action."""

from collections.abc import Sequence

from hypothesis import strategies as st
from pydantic import JsonValue

from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import MARKER, Canaries, Script
from mirofish_contracts.core.steps import (
    AwaitEnd,
    Build,
    Close,
    Prepare,
    PrepareAgain,
    Report,
    Start,
    Step,
    Upload,
)
from mirofish_contracts.core.steps.canaries import Converse, Neighbour, Question, ReadViews, Reset
from mirofish_contracts.pipeline.canaries import ENTITY_TYPES, FILLER, canary
from strategies.run import Platform

# Twelve rounds, which cover each hour of the day once.
_A_DAY: dict[str, JsonValue] = {"total_simulation_hours": 24, "minutes_per_round": 120}
_FILE_NAMES = ("minutes.txt", "Appendix.md", "letters.txt", "budget.pdf")
UPLOAD = Upload(context=f"The pier is old, {canary('context')}.")


def files(
    order: Sequence[int], lengths: Sequence[int], *, width: int = 0, kind: str = "mention"
) -> tuple[Document, ...]:
    """Files of that many lines, of at least that width. They mention the entities in order."""
    lines = [
        [
            _padded(
                f"In {MARKER}: {' '.join(canary('line', file, n, p) for p in range(3))}.", width
            )
            for n in range(length)
        ]
        for file, length in enumerate(lengths)
    ]
    places = [(file, n) for file, own in enumerate(lines) for n in range(len(own))]
    for index, entity in enumerate(order):
        file, n = places[index * len(places) // len(order)]
        # Twice, since a chunk may end in the middle of one.
        lines[file][n] += f" {canary(kind, entity)}" * 2
    return tuple(
        Document(
            name=name, text="\n".join(own), encoding="pdf" if name.endswith("pdf") else "utf-8"
        )
        for name, own in zip(_FILE_NAMES, lines, strict=False)
    )


def _padded(line: str, width: int) -> str:
    missing = max(0, width - len(line))
    return line + f" {FILLER * (missing // len(FILLER) + 1)}"[:missing].rstrip()


def shuffled(entities: int) -> list[int]:
    """That many entities, in the order of neither their numbers nor their names."""
    return sorted(range(entities), key=lambda each: (each * 5 + 3) % 11)


def with_canaries(
    order: Sequence[int],
    *steps: Step,
    lengths: Sequence[int] = (4, 3),
    sections: int = 3,
    clock: dict[str, JsonValue] = _A_DAY,
) -> Scenario:
    """A scenario with canaries, whose documents mention the entities in that order."""
    request = f"predict how {MARKER} reacts. {'Say why. ' * 30}"
    return Scenario(
        documents=files(order, lengths),
        request=f"{canary('request', 0)}: {request}{canary('request', 1)}",
        script=Script(
            agents=len(order),
            canaries=Canaries(sections=sections, consults=AwaitEnd() in steps),
            replies={"time-config": clock},
        ),
        steps=steps,
    )


def without_run(
    order: Sequence[int], *, lengths: Sequence[int] = (20, 40, 6), sections: int = 3
) -> Scenario:
    """Every step that needs no runner, between two other projects."""
    steps = (UPLOAD, Neighbour(), Build(), Prepare(), Report(), Neighbour(stays=False), Converse())
    hours: dict[str, JsonValue] = {
        "peak_hours": [18, 19],
        "off_peak_hours": [2, 3],
        "total_simulation_hours": 96,
    }
    return with_canaries(
        order, *steps, ReadViews(), lengths=lengths, sections=sections, clock=_A_DAY | hours
    )


def long_files(lines: int = 900) -> Scenario:
    """Documents that are too long for any one prompt."""
    # A stack that ignores the size must still advance: MiroFish may cut a chunk of 500 at 150.
    build = Build(chunk_size=2000, chunk_overlap=140)
    return with_canaries(shuffled(2), UPLOAD, build, lengths=(lines, 2))


def repeated_jobs() -> Scenario:
    """Uses the options that skip work, repeat it and undo it."""
    prepares = (Prepare(use_llm_for_profiles=False), PrepareAgain())
    steps = (UPLOAD, Build(), *prepares, Report(), Report(force=True), Reset())
    return with_canaries(shuffled(2), *steps, lengths=(2,), sections=2)


def with_options(order: Sequence[int], types: tuple[str, ...], chunk_size: int) -> Scenario:
    """Sets the chunk size, and makes agents of only some types of entity."""
    steps = (UPLOAD, Build(chunk_size=chunk_size), Prepare(entity_types=types), ReadViews())
    return with_canaries(order, *steps, lengths=(12, 6, 3, 3))


def full_run(
    order: Sequence[int], platform: Platform = "parallel", *, then: Sequence[Step] = ()
) -> Scenario:
    """Runs a whole day, and interviews its agents in every way."""
    questions = [Question(agents=(1,)), Question(agents=(2, 0)), Question()]
    if platform == "parallel":
        questions.append(Question(agents=(1,), platform="reddit"))
        questions.append(Question(agents=(0, 1), platform="twitter"))
    run = (Start(platform=platform), AwaitEnd(), *questions, ReadViews())
    return with_canaries(order, UPLOAD, Build(), Prepare(), *run, *then)


def restarted_run(order: Sequence[int]) -> Scenario:
    """Runs a day, reports on it, and forces a second run."""
    again = (Start(force=True, max_rounds=1), AwaitEnd(), ReadViews())
    return full_run(order, then=(Report(), Converse(turns=1), Close(), *again))


def capped_run(order: Sequence[int], asked: tuple[int, ...]) -> Scenario:
    """Caps the agents in a round, so that some who are interviewed have never acted."""
    clock = _A_DAY | {"agents_per_hour_min": 1, "agents_per_hour_max": 2}
    run = (Start(max_rounds=3), AwaitEnd(), Question(agents=asked), ReadViews())
    return with_canaries(order, UPLOAD, Build(), Prepare(), *run, clock=clock)


def orders(fewest: int, most: int) -> st.SearchStrategy[Sequence[int]]:
    return st.integers(fewest, most).flatmap(lambda count: st.permutations(range(count)))


def scenarios_with_options() -> st.SearchStrategy[Scenario]:
    types = st.lists(st.sampled_from(ENTITY_TYPES), min_size=1, max_size=2, unique=True).map(tuple)
    return st.builds(with_options, orders(3, 9), types, st.sampled_from((200, 300, 900)))


def capped_runs() -> st.SearchStrategy[Scenario]:
    asked = st.lists(st.integers(0, 6), min_size=1, max_size=3, unique=True).map(tuple)
    return st.builds(capped_run, orders(7, 8), asked)
