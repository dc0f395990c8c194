"""What a request would cost: one item of `estimates` in `report.json`."""

from typing import Literal

from mirofish_contracts.core.data import Record

FORMAT = 1

Basis = Literal["measured", "scripted", "projected"]


class Answer(Record):
    """One call that went to the user's model."""

    stage: str
    text: str = ""
    error: str = ""
    cut_short: bool = False
    prompt_cut: bool = False
    """The server counted far fewer tokens than it was sent."""
    input_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider read from its cache."""
    output_tokens: int = 0
    altered: list[str] = []
    """The stack's parameters that could not be relayed as they were."""


class Setting(Record):
    """One field of the plan: what the model gave, and what the stack made of it."""

    stage: str
    field: str
    answered: str | None = None
    stored: str | None = None
    changed: bool = False
    """Whether the stack stored something other than the model's answer."""
    ignored: bool = False
    """Whether the run never reads it."""


class Estimate(Record):
    """One plan's figures. A figure is None if planning stopped early, and `problem` says why."""

    format: int = FORMAT
    label: str
    request: str = ""
    sample: int = 1
    source: Literal["model", "script", "folder"]
    model: str = ""
    hours: float | None = None
    minutes_per_round: float | None = None
    rounds: int | None = None
    agents: int | None = None
    calls: int | None = None
    """The agents' calls in the run, on every platform. The planning calls are in `answers`."""
    tokens: int | None = None
    """The input and output tokens of the calls that fit the window."""
    cached_tokens: int | None = None
    """The part of `tokens` that a provider with a prefix cache would read from it."""
    cached_price: float | None = None
    """The price at which `cost` counts them. None for the price of other input."""
    overflow_round: int | None = None
    """The first round in which a request outgrows the window. None if that is not expected."""
    refused_calls: int | None = None
    cost: float | None = None
    ranges: dict[str, tuple[float | None, float | None]] = {}
    """By figure: its lowest and highest value. An overflow round of None is never."""
    basis: dict[str, Basis] = {}
    window: int = 0
    scripted_hours: float | None = None
    """The hours that the scripted model reads from the request."""
    planning_cost: float | None = None
    answers: list[Answer] = []
    settings: list[Setting] = []
    violations: list[str] = []
    notes: list[str] = []
    problem: str = ""
    replay: str = ""
