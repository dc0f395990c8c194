"""Where each kind of canary enters MiroFish, and where it must, may or must not arrive."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from mirofish_contracts.pipeline.canaries import habits_of
from mirofish_contracts.pipeline.routes import ACTIONS, COMMENTS, POSTS

# Two kinds that need no canary: a row for each owner, and the field that the flow is named after.
ROW, FIELD = "<row>", "<field>"


class Rule(enum.Flag):
    NONE = 0
    ONCE = enum.auto()
    ORDERED = enum.auto()
    PRIVATE = enum.auto()  # It shows under no other owner.
    IF_CALLED = enum.auto()  # A stage that the stack never calls is not judged.
    NEVER = enum.auto()  # It must not arrive at all.


ONCE, ORDERED, PRIVATE, IF_CALLED, NEVER = Rule


class Flow(NamedTuple):
    """One kind of content on its way from a source to its destinations.

    A source is `user` or a stage's replies, and a destination is a stage's prompts or a route's
    answers. Either can also be a name that the contract gives to `Scope.check`.
    """

    name: str
    """Baselines store it: a violation's place is `<name> at <destination>`."""
    kind: str
    """The kinds of canary, with spaces between them, or `ROW` or `FIELD`."""
    source: str
    destinations: Sequence[str]
    rules: Rule = Rule.NONE
    via: Sequence[str] = ()
    """Earlier destinations. What is missing there is another row's violation, not this one's."""


_PLANS = ("ontology", "time-config", "event-config", "agent-config", "outline", "section", "chat")

# A contract checks a group once for each of its scopes, such as each run or each turn of a chat.
FLOWS: dict[str, list[Flow]] = {
    "documents": [
        Flow("document text", "line", "short_documents", ["ontology"], ORDERED),
        Flow("document text", "line", "user", ["chunks"]),
        Flow("context", "context", "user", ["ontology"]),
        Flow("request", "request", "user", _PLANS, IF_CALLED),
    ],
    "ontology": [
        Flow("entity type", "entitytype", "types", ["entity_types"], ONCE | PRIVATE),
        Flow("entity type", "entitytype", "types", ["named_types"], via=["entity_types"]),
        Flow("edge type", "edgetype", "types", ["edge_types"], ONCE | PRIVATE),
        Flow("edge type", "edgetype", "types", ["named_types"], via=["edge_types"]),
    ],
    "graph": [
        Flow("entity", ROW, "entities", ["nodes"], ONCE),
        Flow("entity's attribute", "role", "attributes", ["nodes"], PRIVATE),
        Flow("entity's attribute", "role", "attributes", ["persona_prompts"], via=["nodes"]),
        Flow("relation", "fact", "relations", ["edges"], ONCE | PRIVATE),
        Flow("outgoing relation", "fact", "outgoing", ["persona_prompts"]),
        Flow("incoming relation", "fact", "incoming", ["persona_prompts"]),
    ],
    "configuration": [
        Flow("agent", ROW, "entities", ["profiles"], ONCE),
        Flow("agent", ROW, "entities", ["agent_ids"], ONCE, via=["profiles"]),
        *(Flow(field, FIELD, "settings", ["agent_configs"]) for field in habits_of(0)),
        Flow("event", "hottopic narrative", "events", ["event_config"]),
        Flow("opening post", "opening", "openings", ["initial_posts"], ONCE | PRIVATE),
    ],
    "personas": [
        *(Flow(field, FIELD, "model", ["json"]) for field in ("age", "gender", "mbti", "country")),
        Flow("profession", "profession", "model", ["json"], PRIVATE),
        Flow("interested_topics", "topic", "model", ["json"], PRIVATE),
        Flow("bio", "bio", "model", ["json"], PRIVATE),
        Flow("bio", "bio", "model", ["csv"], PRIVATE, via=["json"]),
        Flow("persona", "persona", "model", ["json"], PRIVATE),
        Flow("persona", "persona", "model", ["csv", "reddit", "other"], PRIVATE, via=["json"]),
        Flow("persona", "persona", "model", ["twitter"], PRIVATE, via=["json", "csv"]),
    ],
    "run": [
        Flow("post", "post", "posted", ["posts", "post_log"], ONCE | PRIVATE),
        Flow("quote", "post", "quoted", ["posts", "quote_log"], ONCE | PRIVATE),
        Flow("comment", "post", "commented", ["comments", "comment_log"], ONCE | PRIVATE),
    ],
    "platform": [
        Flow("opening post on {platform}", "opening", "openings", ["posts", "log"], ONCE | PRIVATE),
        Flow("own last post", "post", "first_turns", ["second_turns"]),
    ],
    "restart": [
        Flow("earlier posts", "post", "first_run", ["agent", ACTIONS, POSTS, COMMENTS], NEVER),
    ],
    "interview": [
        Flow("question", "question", "asked", ["last_questions"], PRIVATE),
        Flow("answer", "answer", "answers", ["reply_by_agent"], PRIVATE),
        Flow("each platform's answer", "voice", "platform_answers", ["reply"]),
    ],
    "report": [
        Flow("title", "heading", "plan", ["report"]),
        Flow("section", "title", "plan", ["section_prompts"]),
        Flow("section", "title", "plan", ["report"], ORDERED, via=["section_prompts"]),
    ],
    "latest answer": [
        Flow("the latest answer", "edition", "answer", ["result"]),
    ],
    "interview tool": [
        Flow("report's question", "question", "questions", ["interview"]),
        Flow("interview answer", "voice", "interview", ["tool_result"]),
    ],
    "chat": [
        Flow("question", "question", "message", ["chat"]),
        Flow("earlier turn", "question answer", "conversation", ["chat"], ONCE | ORDERED),
        Flow("report", "text", "report", ["chat"]),
        Flow("chat answer", "answer", "answer", ["reply"]),
    ],
}
