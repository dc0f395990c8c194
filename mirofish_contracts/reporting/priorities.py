"""Ranks violations by their harm, and by how ordinary the input is that shows them."""

from mirofish_contracts.core.contract import help_for
from mirofish_contracts.core.results import Harm, Violation

HARMS: dict[Harm, str] = {
    "spends": "spends money",
    "exposes": "security",
    "misleads": "wrong result",
    "crashes": "failure",
    "untidy": "minor flaw",
    "convention": "convention",
}
# Penalties, which add up. No input is so rare that a convention comes before it.
_FOR_HARM: dict[Harm, int] = {
    "exposes": 0,
    "spends": 5,
    "crashes": 10,
    "misleads": 15,
    "untidy": 50,
    "convention": 100,
}
_FOR_INPUT = {"ordinary": 0, "occasional": 17, "rare": 35}
_FOR_A_LESSER_PROMISE = 11
_MAIN_PROMISES = ("stop.", "rounds.", "failure.")
RANK_OF_A_LOSS = _FOR_HARM["misleads"] + _FOR_A_LESSER_PROMISE
"""What a baseline has learned shows on ordinary input."""


def harm_of(violation: Violation) -> Harm:
    return violation.harm or help_for(violation.id).harm


def rank_of(violation: Violation) -> int:
    """The lower, the more urgent."""
    promise = 0 if violation.id.startswith(_MAIN_PROMISES) else _FOR_A_LESSER_PROMISE
    return _FOR_HARM[harm_of(violation)] + _FOR_INPUT[help_for(violation.id).input] + promise
