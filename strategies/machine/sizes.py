"""Sizes and counts on both sides of the limits in the stack's own source.

A size is drawn as a rank among the limits, and gets its value later. So a change to a limit changes
that value, and none of a seed's other draws.
"""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from hypothesis import strategies as st
from pydantic import JsonValue

from mirofish_contracts.core import steps
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import LARGE_WINDOW, Canaries
from mirofish_contracts.core.source_limit import Limit
from mirofish_contracts.core.steps import During, Step
from mirofish_contracts.core.steps.canaries import Converse, ReadViews
from mirofish_contracts.pipeline.canaries import MOST_SECTIONS, habits_of
from mirofish_contracts.pipeline.halting import job_of
from strategies.agents import POPULATION_WORDS
from strategies.conserved import files, shuffled, with_canaries

# Five characters for each token of the window, of which a token takes four.
_PAST_THE_WINDOW = 5 * LARGE_WINDOW
_CLOCK: dict[str, JsonValue] = {"total_simulation_hours": 96, "minutes_per_round": 120}
# Slow calls make a run outlast every wait for its halt, at no cost in CPU time.
_PACE = 2.5
_CHUNKS = 20
_ACTIONS_OF_AN_AGENT = 72


class Dimension(NamedTuple):
    words: str
    """A limit belongs to it if its context matches."""
    usual: int
    most: int
    """The largest that the gate can afford."""
    most_at_night: int
    shown_by: Any
    """The steps that use it."""
    gate_ranks: tuple[int, ...] = (-1,)
    """The ranks that every gate plays; see `Size`."""
    focus: str = "jobs"
    is_text: bool = False


DIMENSIONS = {
    "agents": Dimension(POPULATION_WORDS, 3, 32, 140, steps.Prepare),
    "documents": Dimension(
        "text|doc|content|chunk", 400, 100_000, 150_000, steps.Prepare, (-1, 0), is_text=True
    ),
    "section length": Dimension(
        "sec|report|content", 0, 20_000, 30_000, Converse, (-1, 0), is_text=True
    ),
    "sections": Dimension("section|outline", 2, 6, 12, steps.Report),
    "reports": Dimension("report", 1, 6, 12, steps.Report),
    "turns": Dimension("chat|history|message", 2, 12, 24, Converse),
    "rounds": Dimension("round", 3, 12, 48, steps.AwaitEnd, focus="runs"),
    "actions": Dimension("action|post|timeline|stat", 0, 600, 12_000, steps.AwaitEnd, (0,), "runs"),
}


class Size(NamedTuple):
    dimension: str
    rank: int
    """Which limit, from the largest at 0. At -1 it is the most that the suite can afford."""
    offset: int
    """Below the limit, at it or above it."""

    @property
    def is_required(self) -> bool:
        """Whether the gate plays it. Going past the largest limit goes past all the others too."""
        return self.offset > 0 and self.rank in DIMENSIONS[self.dimension].gate_ranks

    @property
    def cost_factor(self) -> float:
        return 1.1 if self.rank > 0 else 2

    def shows_in(self, step: Step) -> bool:
        return isinstance(step, DIMENSIONS[self.dimension].shown_by)


def gate_sizes(focus: str) -> list[Size]:
    own = {name: each for name, each in DIMENSIONS.items() if each.focus == focus}
    return [Size(name, rank, 1) for name, each in own.items() for rank in each.gate_ranks]


def unusual_sizes(focus: str) -> st.SearchStrategy[list[Size]]:
    """At most one size that is not the usual one, so that the scenario stays cheap."""
    if not (names := [name for name, each in DIMENSIONS.items() if each.focus == focus]):
        return st.just([])
    edges = st.builds(Size, st.sampled_from(names), st.integers(0, 12), st.sampled_from((1, 0, -1)))
    return st.lists(edges, max_size=1)


def limits_of(name: str, limits: Sequence[Limit], most: int) -> list[int]:
    """The limits that may bound a dimension and that are within reach, the largest first."""
    dimension = DIMENSIONS[name]
    fewest = max(dimension.usual, 100 if dimension.is_text else 2)
    values = {each.value for each in limits if re.search(dimension.words, each.context)}
    return sorted((value for value in values if fewest <= value < most), reverse=True)


class Sizes:
    """The value of each dimension in one scenario, and the input that has those sizes."""

    def __init__(self, drawn: Sequence[Size], limits: Sequence[Limit], *, nightly: bool) -> None:
        self.drawn = drawn
        self._values = {name: each.usual for name, each in DIMENSIONS.items()}
        for name, rank, offset in drawn:
            dimension = DIMENSIONS[name]
            most = dimension.most_at_night if nightly else dimension.most
            own = limits_of(name, limits, most)
            if rank < 0:
                # A limit that a change has removed shows only in a prompt that no longer fits.
                self._values[name] = _PAST_THE_WINDOW if dimension.is_text else most
            elif choices := own[1:] if rank else own[:1]:
                self._values[name] = max(
                    dimension.usual, choices[(rank - 1) % len(choices)] + offset
                )
        if self["actions"]:
            # An agent slows down as its memory grows, so many agents act once each.
            agents = self["actions"] // _ACTIONS_OF_AN_AGENT
            self._values |= {"agents": max(self["agents"], agents), "rounds": 1}

    @classmethod
    def like(cls, parent: Scenario) -> "Sizes":
        """Those for more steps on another scenario's input."""
        sizes = cls((), (), nightly=False)
        sizes._values["documents"] = sum(len(each.text) for each in parent.documents)
        return sizes

    def __getitem__(self, name: str) -> int:
        return self._values[name]

    @property
    def chunk_size(self) -> int | None:
        """Long documents get long chunks, so that they cost few calls."""
        size = self["documents"] // _CHUNKS
        return size if size > 500 else None

    def scenario(
        self, planned: tuple[Step, ...], parent: Scenario | None, *, paced: bool
    ) -> Scenario:
        """The scenario with these steps. A mutation has its parent's input."""
        # A build must have work left, to show what it does after a fault or an interruption.
        fewest = 6000 if any(map(_disturbs_a_build, planned)) else 0
        scenario = parent or _input(
            agents=self["agents"],
            characters=max(self["documents"], fewest),
            sections=self["sections"],
            section_length=self["section length"],
            actions=self["actions"],
            consults=any(isinstance(step, steps.AwaitEnd) for step in planned),
            paced=paced,
        )
        alone = any(each.ends_backend for step in planned for each in step.every_step())
        return scenario.model_copy(update={"steps": planned, "alone": alone})


def _disturbs_a_build(step: Step) -> bool:
    if isinstance(step, steps.SetFaults):
        return any(fault.stage == "extraction" for fault in step.faults)
    return isinstance(step, During) and job_of(step) == "build" and step.steps != (ReadViews(),)


@functools.lru_cache(maxsize=256)
def _input(
    *,
    agents: int,
    characters: int,
    sections: int,
    section_length: int,
    actions: int,
    consults: bool,
    paced: bool,
) -> Scenario:
    window = LARGE_WINDOW if _PAST_THE_WINDOW in (characters, section_length) else None
    if section_length == _PAST_THE_WINDOW:
        # No one reply is that long, but all the sections before the last one are.
        sections, section_length = MOST_SECTIONS, section_length // (MOST_SECTIONS - 1)
    # Some agents of each platform act in the first round.
    turns = 2 * sum(
        0 in each["active_hours"] and each["activity_level"] > 0
        for each in map(habits_of, range(agents))
    )
    canaries = Canaries(
        sections=sections,
        consults=consults,
        section_length=section_length,
        extra_posts=math.ceil(actions / turns),
    )
    lines, scenario = (
        min(characters // 70, 10 * _CHUNKS),
        with_canaries(shuffled(agents), clock=_CLOCK),
    )
    script = {"canaries": canaries, "window": window, "pace": _PACE if paced else 0.0}
    documents = files(shuffled(agents), (lines - 2, 2), width=characters // lines)
    return scenario.model_copy(
        update={"documents": documents, "script": scenario.script.model_copy(update=script)}
    )
