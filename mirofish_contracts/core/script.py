"""What the scripted model answers in one scenario."""

import json
from typing import Final, Literal

from pydantic import Field, JsonValue

from mirofish_contracts.core.data import Value, stored_as

# Stands for the scenario's marker in documents, requests and scripted text.
MARKER = "{marker}"

HOURS, MINUTES = "total_simulation_hours", "minutes_per_round"
DEFAULT_HOURS, DEFAULT_MINUTES = 72, 60
# In tokens. Many local models have it, and MiroFish's own cuts keep every prompt within it.
LARGE_WINDOW = 32_768

PREPARE_STAGES = ("profile", "time-config", "event-config", "agent-config")
REPORT_STAGES = ("outline", "section")
# The stage of a call that no rule recognises.
UNRECOGNISED = "unrecognised"
NOT_SERVED = "the provider has no such route"
"""The error for a part of a real service that its stand-in lacks."""
# A call to the graph store. It is recorded in the ledger only while a fault is aimed at it.
GRAPH_READ, GRAPH_WRITE = "graph-read", "graph-write"
# The fault for a graph store: no client retries it, so the stack's own code meets it.
STORE_FAULT: Final = "403-spent"
# What a call's `fault` says when no scripted fault is behind it.
TOO_LONG, CUT_TO_WINDOW = "400-context", "cut-to-window"

# Fixed canaries. They have only letters, because Markdown renderers drop `_` and `*`.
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
SECOND_CALL_WORD = "wordofasecondcall"
REASONING_WORD = "wordofathought"
# What models put around their reasoning, apart from `think`.
REASONING_TAGS = ("thinking", "thought", "reasoning")

# The kinds of fault, by family. llm/faults.py says what each does.
Wrapping = Literal[
    "fence", "think", "prose-before", "prose-after", "think-unopened", "think-other-tag"
]
TwoObjects = Literal["object-twice", "second-object", "two-fences"]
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
    "think-unclosed",
]
OddShape = Literal["odd-field", "missing-field", "null-choices"]
ToolCallError = Literal["python-literal", "invented-result", "call-and-answer", "bare-call"]
TransientError = Literal[
    "429", "429-retry-after", "500", "503", "503-nested-429", "dropped", "cut-midway"
]
PersistentError = Literal[
    "401",
    "403-spent",
    "400-response-format",
    "400-max-tokens",
    "400-context",
    "400-moderation",
    "400-tool-reply",
    "400-nested-429",
    "402",
    "429-quota",
    "400-arrearage",
    "400-data-inspection",
]
Other = Literal["stall", "slow", "empty-answer", "two-calls"]
FaultKind = (
    Wrapping
    | TwoObjects
    | BadReply
    | OddShape
    | ToolCallError
    | TransientError
    | PersistentError
    | Other
)


class Fault(Value):
    """Hits `count` calls of a stage, from call number `first`. None means every call or stage."""

    kind: FaultKind
    stage: str | None = None
    first: int = Field(default=1, ge=1)
    count: int | None = Field(default=None, ge=1)
    field: str = ""
    """The dotted path that `odd-field` gives the `value`, or that `missing-field` leaves out."""
    value: JsonValue = None
    """Also the tag of `think-other-tag`."""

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
        kind = {
            "odd-field": f"{self.field} as {json.dumps(self.value, ensure_ascii=False)}",
            "missing-field": f"no {self.field}",
            "think-other-tag": f"reasoning in <{self.value or REASONING_TAGS[0]}>",
        }.get(self.kind, self.kind)
        return f"{kind} on {calls} of {self.stage or 'any stage'}"


class Canaries(Value):
    """Makes the model give each thing a canary of its own; see pipeline/canaries.py."""

    sections: int = Field(default=3, ge=1)
    consults: bool = False
    """Whether the report's model interviews agents, and the chat's model searches."""
    section_length: int = Field(default=0, ge=0)
    """How many more characters each section has."""
    extra_posts: int = Field(default=0, ge=0)
    """How many more posts each agent makes in its first turn, for a long log from few calls."""
    steady: bool = False
    """Whether agents act the same whatever their feeds hold, and sections begin with their titles,
    as real models' often do. Both are for a baseline to learn from."""
    optional_flows: bool = Field(default=True, exclude=True)
    """Has no effect. Stored scenarios may hold it."""

    def __str__(self) -> str:
        longer = f" of {self.section_length:,} characters" if self.section_length else ""
        posts = f", {self.extra_posts} more posts in a turn" if self.extra_posts else ""
        return f"canaries in every input{posts}, and {self.sections} sections{longer}"


class Script(Value):
    agents: int = Field(default=3, ge=0)
    """How many entities extraction finds."""
    canaries: Canaries | None = stored_as("world", default=None)
    replies: dict[str, dict[str, JsonValue]] = {}
    """By stage: fields that override the good reply's. For `agent-config`, those of each row."""
    verbatim: dict[str, str] = {}
    """By stage: the whole reply, as a real model once gave it."""
    faults: tuple[Fault, ...] = ()
    prose: str = ""
    """Added to every post, interview answer, report section and chat answer."""
    pace: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    """Seconds that an agent's call takes, so that a run lasts without using the CPU."""
    provider: str | None = None
    """The preset whose rules the provider follows. Without one it is lenient."""
    long_facts: int = Field(default=0, ge=0)
    """How many more facts extraction finds, of 480 characters each."""
    window: int | None = None
    """The tokens that a request and its `max_tokens` may come to, in place of the preset's."""
    swell_after: int | None = None
    """From this turn on, an agent that has forgotten nothing writes very long posts."""

    @property
    def is_steady(self) -> bool:
        return bool(self.canaries and self.canaries.steady)
