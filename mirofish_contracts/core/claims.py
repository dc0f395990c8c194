"""The claims that a baseline learns about a stack, and their spelling.

A claim is a short phrase about one aspect of one place, such as `once` for the posts in an answer.
"""

import math
import re

VERSION = 1
"""Raised whenever a titled scenario, or the way to derive claims, changes."""

Claims = dict[str, dict[str, str]]
"""By place, and then by aspect: the claims, joined with `AND`."""
AND = ", "

SCENARIO, LAYOUT = "the scenario", "chunks and agent numbers"
"""The place and the aspect of a hash of how often each entity was found, and of its agent's number.

Many figures follow from those two, and a harmless change such as another chunk size moves them.
"""
LIKE = "like"
"""An aspect that names another place, whose claims hold here too unless they are overridden."""
UNLIKE = "but no"
"""An aspect that lists those of that place which do not apply here."""
FIELDS, OUTCOME, PARAMETERS = "fields", "outcome", "parameters"
SUCCEEDS, FAILS, ARRIVES, ALL = "succeeds", "fails", "arrives", "all"
COUNTS = "counts its list"
BY_NUMBER = "by number"
"""An outcome of a request that names an agent by its number."""
ANY = "*"
"""Stands for the parameters of a handler that takes them all at once."""
VARIES = "varies"
"""In place of the claims that differed between two plays of one commit."""

ONCE, TWICE, OFTEN = "once", "twice", "more than twice"
ORDERS = ("in order", "in reverse", "out of order")
OWNERS = ("under its owner", "under another owner")
POLLED = ("shows the same", "shows other text")
SCALES = (ORDERS, OWNERS, POLLED)
"""A claim on a scale is lost only if another one replaces it. The last of each is never learned."""

AMOUNT = re.compile(r"(about |without |)(\d+)( row| value|)s?(?: #(\w+))?")
"""At least so many. If there are as many as before, the hash says whether they are the same."""
FIGURE = re.compile(rf"(is|shows) .*|{COUNTS}|.*\d (row|value)s?( #\w+)?")
"""A count, a flag or a status, as opposed to content, a field or a success."""


def times(number: int, *, exact: bool = False) -> str:
    """Spells how often something arrives. `exact` is for places where no wording can change it."""
    return {1: ONCE, 2: TWICE}.get(number, f"{number} times" if exact else OFTEN)


def times_in(claim: str) -> float | None:
    """The reverse of `times`. None for any other claim."""
    exact = re.fullmatch(r"(\d+) times", claim)
    return int(exact[1]) if exact else {ONCE: 1, TWICE: 2, OFTEN: math.inf}.get(claim)


def route_of(place: str) -> str:
    """The route or the stage in a place, without its step and its parameters."""
    return re.split(r"\?|, after ", place.partition(": ")[2])[0] or place
