"""The stages: each kind of model call that MiroFish makes, how it is recognised and answered."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from mirofish_contracts.core.script import MARKER, Script
from mirofish_contracts.pipeline import answers
from mirofish_contracts.pipeline.answers import Json, Question


class Stage(NamedTuple):
    name: str
    phase: Literal["upload", "build", "prepare", "run", "report"] | None
    answer: Callable[[Question], Json | str] | None = None
    signs: tuple[str, ...] = ()
    """A prompt fits if it holds every word of one sign. `&` separates a sign's words."""
    has_schema: bool = False
    """Whether it has no fixed fields, and takes them from the call's JSON schema."""
    per_agent: bool = False
    """Whether the answer has a row for each agent, and applies the overrides itself."""

    def fits(self, text: str) -> bool:
        return any(all(word in text for word in sign.split("&")) for sign in self.signs)


AGENT_TOOLS = frozenset({"create_post", "create_comment", "like_post", "repost", "do_nothing"})

# Signs are JSON keys and protocol words, which survive a translation of the prompt.
# Of two stages that fit equally well, the first wins.
_ROWS = (
    Stage("interview", "run", answers.interview, ("# SELF-DESCRIPTION",)),
    Stage("section", "report", answers.section, ("<tool_call>&Final Answer", "Final Answer:")),
    Stage("chat", "report", answers.chat, ("<tool_call>",)),
    Stage(
        "extraction",
        "build",
        answers.graph,
        ('"entities"&"relations"', '"entities"&"relationships"'),
    ),
    Stage("agent-selection", "report", answers.agent_selection, ("selected_indices",)),
    Stage("sub-queries", "report", answers.sub_queries, ("sub_queries",)),
    Stage("agent-config", "prepare", answers.agent_config, ("agent_configs",), per_agent=True),
    Stage("event-config", "prepare", answers.event_config, ("initial_posts",)),
    Stage("time-config", "prepare", answers.time_config, ("total_simulation_hours",)),
    Stage("ontology", "upload", answers.ontology, ("entity_types&edge_types&analysis_summary",)),
    Stage("profile", "prepare", answers.persona, ("bio&persona&interested_topics",)),
    Stage("outline", "report", answers.outline, ('"sections"',)),
    Stage("questions", "report", answers.questions, ('"questions"',)),
    # A call that offers one of AGENT_TOOLS. Its answer depends on the agent's earlier turns.
    Stage("agent", "run"),
    # A call to an embeddings route, in any phase.
    Stage("embedding", None),
    # A call that fits no other stage, and quotes an interview's answer.
    Stage("interview-summary", "report"),
    # A call that fits no other stage, and has a schema.
    Stage("structured", None, has_schema=True),
    # A graph library may extract in several calls. Its store recognises and answers those.
    Stage("relations", "build", has_schema=True),
    Stage("resolution", "build", has_schema=True),
    Stage("attributes", "build", has_schema=True),
    Stage("ranking", None, has_schema=True),
)
STAGES = {stage.name: stage for stage in _ROWS}


def fields_in(stage: str) -> dict[str, Any]:
    """Returns the good value of each field of a stage's answer, at any depth, by dotted path."""
    answer = STAGES[stage].answer
    return dict(_fields(answer and answer(Question(Script(), MARKER, "agent_id: 0")), ""))


def _fields(node: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in last_row(node).items():
        yield prefix + name, value
        yield from _fields(value, f"{prefix}{name}.")


def last_row(node: Any) -> Json:
    """Returns the object that a dotted path leads into. In a list, that is the last."""
    node = node[-1] if isinstance(node, list) and node else node
    return node if isinstance(node, dict) else {}
