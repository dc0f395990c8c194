"""What the scripted model answers in one scenario."""

from typing import Literal

from pydantic import Field, JsonValue

from mirofish_contracts.model.data import Value

# Stands for the scenario's marker in documents, requests and scripted text.
MARKER = "{marker}"

DEFAULT_HOURS = 72

PREPARE_STAGES = ("profile", "time-config", "event-config", "agent-config")
REPORT_STAGES = ("outline", "section")

# Planted words, to see how far each travels. Letters only: renderers eat `_` and `*`.
DOCUMENT_FACT = "factofthedocument"
GRAPH_FACT = "factofthegraph"
POST_FACT = "factofapost"
REPORT_FACT = "factofthereport"
FACTS = (DOCUMENT_FACT, GRAPH_FACT, POST_FACT, REPORT_FACT)
PERSONA_WORD = "wordofapersona"
# No stack's own defaults have these, so a fallback cannot pass for the model's answer.
ENTITY_TYPE = "Harbourmaster"
EVENT_WORD = "wordofanevent"
SECTION_TITLES = ("Reaction at the pier", "Outlook for the crossing")
SENTIMENT = 0.25
ANSWER_WORD = "wordofananswer"
INVENTED_WORD = "wordneverretrieved"
ERROR_WORD = "wordofanerror"

Wrapping = Literal["fence", "think", "prose-before", "prose-after"]
BadReply = Literal[
    "null-content",
    "empty-content",
    "empty-object",
    "empty-list",
    "cut-short",
    "raw-newline",
    "numbers-as-strings",
    "strings-for-objects",
    "row-without-name",
    "lower-case-types",
]
ProtocolSlip = Literal["python-literal", "invented-result", "call-and-answer"]
BriefError = Literal[
    "429", "429-retry-after", "500", "503", "503-nested-429", "dropped", "cut-midway"
]
LastingError = Literal[
    "401",
    "403-spent",
    "400-response-format",
    "400-max-tokens",
    "400-context",
    "400-moderation",
    "400-tool-reply",
    "400-nested-429",
]
FaultKind = Wrapping | BadReply | ProtocolSlip | BriefError | LastingError | Literal["stall"]


class Fault(Value):
    """Spoils `count` calls of a stage, from call number `first`. None means every one."""

    kind: FaultKind
    stage: str | None = None
    first: int = Field(default=1, ge=1)
    count: int | None = Field(default=None, ge=1)

    def hits(self, stage: str, number: int) -> bool:
        aimed = self.stage == stage or (self.stage is None and stage != "embedding")
        return aimed and 0 <= number - self.first < (self.count or number)

    def __str__(self) -> str:
        if self.count is None:
            calls = "every call" if self.first == 1 else f"every call from number {self.first}"
        elif self.count == 1:
            calls = f"call {self.first}"
        else:
            calls = f"calls {self.first} to {self.first + self.count - 1}"
        return f"{self.kind} on {calls} of {self.stage or 'any stage'}"


class World(Value):
    """Makes the model give each thing a word of its own; see `model/world.py`."""

    sections: int = Field(default=3, ge=1)


class Script(Value):
    agents: int = Field(default=3, ge=0)
    """How many entities extraction finds."""
    world: World | None = None
    replies: dict[str, dict[str, JsonValue]] = {}
    """By stage: fields laid over the good reply. For `agent-config`, over each of its rows."""
    verbatim: dict[str, str] = {}
    """By stage: the whole reply, as a real model once gave it."""
    faults: tuple[Fault, ...] = ()
    prose: str = ""
    """Added to every post, interview answer, report section and chat answer."""
    pace: float = 0.0
    """Seconds that an agent's call takes, so that a run lasts without using the CPU."""
    window: int | None = None
    """Agent requests of more tokens than this are refused."""
    swell_after: int | None = None
    """From this turn on, an agent that has forgotten nothing writes very long posts."""
