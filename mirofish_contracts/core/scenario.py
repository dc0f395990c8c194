"""A scenario: the inputs and steps of one test, as plain data that can be stored and replayed."""

import json
from collections.abc import Iterator
from typing import Literal, get_args

from mirofish_contracts.core import steps
from mirofish_contracts.core.data import Value
from mirofish_contracts.core.script import DOCUMENT_FACT, MARKER, Script
from mirofish_contracts.core.steps import AnyStep, Start, Step, api, browser, canaries, disruptions

STEP_MODULES = (steps, api, browser, canaries, disruptions)
"""The modules of the built-in steps, all of which a stored scenario can name."""

# Short enough to be one chunk, so that extraction is called once.
DEFAULT_TEXT = (
    f"The town of {MARKER} will close its ferry in spring. Residents are divided.\n"
    f"The council's own study is filed as {DOCUMENT_FACT}."
)
DEFAULT_REQUEST = "Predict how the town reacts."

BinaryFormat = Literal["zip", "docx", "gzip", "png", "executable"]
BINARY_FORMATS: tuple[BinaryFormat, ...] = get_args(BinaryFormat)
DataKind = Literal["Markdown image", "Markdown reference", "HTML image", "base64 block"]


class EmbeddedData(Value):
    """An image in base64, as editors and mail programs put it into a text file."""

    kind: DataKind
    size: int
    """The image's bytes, roughly."""
    line: int = 0
    """How many lines of the text come before it."""


class Document(Value):
    name: str = "seed.txt"
    text: str = DEFAULT_TEXT
    encoding: str = "utf-8"
    """A Python codec, `pdf`, or one of `BINARY_FORMATS`, which hold the text compressed."""
    newline: Literal["\n", "\r\n"] = "\n"
    embedded: EmbeddedData | None = None
    """Data that the file holds beside its text."""
    names: tuple[str, ...] = ()
    """Names in the text, each of which the model must be given in one piece."""

    @property
    def is_misnamed(self) -> bool:
        """Whether the file's extension names another format than it has."""
        is_named_pdf = self.name.lower().endswith(".pdf")
        return self.encoding in BINARY_FORMATS or is_named_pdf != (self.encoding == "pdf")

    def __str__(self) -> str:
        text = repr(self.text) if len(self.text) <= 40 else f"{len(self.text)} characters"
        line_ends = ", CRLF" if self.newline == "\r\n" else ""
        data = f", {self.embedded.kind} of {self.embedded.size} bytes" if self.embedded else ""
        return f"{self.name} ({text}, {self.encoding}{line_ends}{data})"


class Scenario(Value):
    documents: tuple[Document, ...] = (Document(),)
    request: str = DEFAULT_REQUEST
    """The driver adds the marker to it, unless it is blank."""
    horizon: str | None = None
    """The request's phrase for a time span, which the scripted hours stand for."""
    script: Script = Script()
    steps: tuple[AnyStep, ...] = steps.PREPARED
    alone: bool = False
    """Whether it needs a stack of its own, because it would slow or disturb other scenarios."""
    cold: bool = False
    """Whether its runners start afresh, even where they could be forked."""
    title: str = ""
    """If it has one, baselines learn what the stack does in it. It must then never vary."""

    def every_step(self) -> Iterator[Step]:
        return (each for step in self.steps for each in step.every_step())

    def has(self, kind: type[Step]) -> bool:
        return any(isinstance(step, kind) for step in self.every_step())

    @property
    def needs_processes(self) -> bool:
        return any(step.needs_processes for step in self.every_step())

    @property
    def loads_a_runner(self) -> bool:
        return self.has(steps.AwaitAgents) or self.has(steps.AwaitEnd)

    @property
    def meets_a_runner(self) -> bool:
        """Whether any step follows a start, so that the runner matters."""
        *earlier, last = self.steps or (None,)
        is_held = isinstance(last, steps.During) and last.has(Start)
        return is_held or any(s.has(Start) or isinstance(s, steps.Together) for s in earlier)

    @property
    def may_be_forked(self) -> bool:
        """Whether to fork its runners. One that is ended at once is cheaper to start afresh."""
        return not self.cold and (self.meets_a_runner or not self.has(Start))

    @property
    def needs_own_database(self) -> bool:
        """Whether it is alone for another reason than a crash, which spares the database."""
        return self.alone and not any(step.ends_backend for step in self.every_step())

    def key(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def inputs(self) -> list[str]:
        """Returns a phrase for each input that differs from the default."""
        parts = []
        if self.documents != (Document(),):
            parts += [f"document {document}" for document in self.documents]
        if self.request != DEFAULT_REQUEST:
            parts.append(f"request {self.request!r}")
        for field, value in self.script.model_dump(exclude_defaults=True, by_alias=False).items():
            if field not in ("replies", "verbatim", "faults", "pace", "canaries"):
                parts.append(f"{field} {value!r}")
        for stage, fields in self.script.replies.items():
            parts.append(f"the model's {stage} has {json.dumps(fields, ensure_ascii=False)}")
        if self.script.canaries:
            parts.append(str(self.script.canaries))
        parts += [f"a recorded reply for {stage}" for stage in self.script.verbatim]
        if self.cold and self.has(Start):
            parts.append("a runner that is slow to load")
        return parts + [str(fault) for fault in self.script.faults]

    def __str__(self) -> str:
        return "; ".join([*self.inputs(), f"steps: {', '.join(map(str, self.steps))}"])
