"""One experiment as plain data: it serialises, shrinks and replays."""

import json
from collections.abc import Iterator
from typing import Literal

from mirofish_contracts.core.data import Value
from mirofish_contracts.core.script import DOCUMENT_FACT, MARKER, Script
from mirofish_contracts.core.steps import (
    PREPARED,
    AnyStep,
    AwaitAgents,
    AwaitEnd,
    Start,
    Step,
    Together,
    api,  # noqa: F401  (steps)
    browser,  # noqa: F401  (steps)
    disruptions,  # noqa: F401  (steps)
)

# Short enough to be one chunk, so that extraction is called once.
DEFAULT_TEXT = (
    f"The town of {MARKER} will close its ferry in spring. Residents are divided.\n"
    f"The council's own study is filed as {DOCUMENT_FACT}."
)
DEFAULT_REQUEST = "Predict how the town reacts."


class Document(Value):
    name: str = "seed.txt"
    text: str = DEFAULT_TEXT
    encoding: str = "utf-8"
    """A Python codec, or `pdf`."""
    newline: Literal["\n", "\r\n"] = "\n"

    def __str__(self) -> str:
        text = repr(self.text) if len(self.text) <= 40 else f"{len(self.text)} characters"
        line_ends = ", CRLF" if self.newline == "\r\n" else ""
        return f"{self.name} ({text}, {self.encoding}{line_ends})"


class Scenario(Value):
    documents: tuple[Document, ...] = (Document(),)
    request: str = DEFAULT_REQUEST
    """The driver adds the marker to it, unless it is blank."""
    horizon: str | None = None
    """The phrase in the request that the scripted hours are a reading of."""
    script: Script = Script()
    steps: tuple[AnyStep, ...] = PREPARED
    alone: bool = False
    """Run on a stack of its own, because it would slow or disturb the others."""
    cold: bool = False
    """Its runners start in the ordinary, slow way, even where they could be forked."""

    def every_step(self) -> Iterator[Step]:
        for step in self.steps:
            yield step
            yield from step.steps if isinstance(step, Together) else ()

    def has(self, kind: type[Step]) -> bool:
        return any(isinstance(step, kind) for step in self.every_step())

    @property
    def needs_processes(self) -> bool:
        return any(step.needs_processes for step in self.every_step())

    @property
    def loads_a_runner(self) -> bool:
        return self.has(AwaitAgents) or self.has(AwaitEnd)

    @property
    def meets_a_runner(self) -> bool:
        """Whether a step comes after a start, so that a runner has time to matter."""
        return any(isinstance(step, Start | Together) for step in self.steps[:-1])

    @property
    def may_be_forked(self) -> bool:
        """A runner that is ended as soon as it is started costs less the ordinary way."""
        return not self.cold and (self.meets_a_runner or not self.has(Start))

    @property
    def needs_own_database(self) -> bool:
        """A crash takes only the backend along."""
        return self.alone and not any(step.ends_backend for step in self.every_step())

    def key(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def inputs(self) -> list[str]:
        """What sets this scenario apart from the default one, a phrase for each difference."""
        parts = []
        if self.documents != (Document(),):
            parts += [f"document {document}" for document in self.documents]
        if self.request != DEFAULT_REQUEST:
            parts.append(f"request {self.request!r}")
        for field, value in self.script.model_dump(exclude_defaults=True).items():
            if field not in ("replies", "verbatim", "faults", "pace", "world"):
                parts.append(f"{field} {value!r}")
        for stage, fields in self.script.replies.items():
            parts.append(f"the model's {stage} has {json.dumps(fields, ensure_ascii=False)}")
        if world := self.script.world:
            parts.append(f"a word planted in each thing, and {world.sections} sections")
        parts += [f"a recorded reply for {stage}" for stage in self.script.verbatim]
        parts += ["a runner that is slow to load"] * (self.cold and self.has(Start))
        return parts + [str(fault) for fault in self.script.faults]

    def __str__(self) -> str:
        return "; ".join([*self.inputs(), f"steps: {', '.join(map(str, self.steps))}"])
