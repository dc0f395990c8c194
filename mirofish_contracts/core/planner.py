"""The interface between the engine and a state machine that plans scenarios."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple, Self

from hypothesis.stateful import RuleBasedStateMachine

from mirofish_contracts.core.scenario import Scenario


class Candidate(NamedTuple):
    """A planned scenario, and what the engine needs to choose among many."""

    scenario: Scenario
    required: frozenset[Hashable]
    """Its features of which the gate plays every one that any candidate has."""
    optional: frozenset[Hashable]
    cost: float


class Planner(RuleBasedStateMachine):
    """A state machine whose rules only plan steps. The scenario is played when it has ended."""

    most_rules: ClassVar[int] = 4
    """How many rules one scenario may take."""
    owns_stack: ClassVar[bool] = True
    """Whether steps may kill the stack's processes."""
    parents: ClassVar[Sequence[Scenario]] = ()
    """If there are any, each scenario begins as one of them does."""

    @classmethod
    def strata(cls) -> list[type[Self]]:
        """Variants that each begin in one way, so that no seed misses a rare beginning."""
        return [cls]

    @classmethod
    def having(cls, **attributes: object) -> type[Self]:
        """Returns a subclass with other class attributes."""
        return type(cls.__name__, (cls,), attributes)

    def candidates(self) -> list[Candidate]:
        """Returns the scenarios that this run of the machine has planned."""
        raise NotImplementedError
