"""Switches that break the reference stack on purpose, or change it harmlessly.

A module lists the defects of its own code in `DEFECTS`, and `catalogue.py` collects them.
"""

import os
from typing import NamedTuple


class Defect(NamedTuple):
    contract: str
    description: str
    includes: tuple[str, ...] = ()
    """The defects and variants that a fake fix leaves in place."""


VARIANTS = {
    "own-status-names": "A dead runner is `crashed`, and a failed task is `errored`.",
    "own-admissions": "Work continues after failed calls and beyond 100 entities, and says so.",
    "states-its-coverage": "The report never sees the documents, and says what it is based on.",
    "extra-action": "Twitter has one more action, and so as many as Reddit.",
    "reworded-prompts": "The time-config prompt mentions weeks, and another stage's field.",
    "constant-notice": "Every answer has fields that sound like failures and never change.",
    "graph-loads-later": "The first request for a graph gets 202, and is told to come back.",
    "wider-range": "The prompt and the code allow 1 to 99999 hours.",
}
"""Changes that break no contract. Name them in REFERENCE_VARIANTS."""


def requested(variable: str = "REFERENCE_DEFECTS") -> list[str]:
    names = (name.strip() for name in os.environ.get(variable, "").split(","))
    return [name for name in names if name]


def active(name: str) -> bool:
    return name in (*requested(), *requested("REFERENCE_VARIANTS"))
