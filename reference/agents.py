"""One agent on one platform: its prompt, its memory and its turn."""

import json
from dataclasses import dataclass, field

from reference import config, llm
from reference.defects import Defect, active
from reference.errors import BadReply
from reference.store import Json

CHARACTERS_PER_TOKEN = 4

DEFECTS = {
    "unbounded-memory": Defect("capacity.context-bounded", "An agent's memory is never trimmed."),
    "ignores-context-overflow": Defect(
        "capacity.commitment-feasible",
        "Memory is never trimmed, and a run completes though its calls overflow the window.",
    ),
    "cuts-memory-mid-turn": Defect(
        "provider.requests-valid",
        "Memory keeps a number of messages, which can begin with a tool's.",
    ),
    "twitter-lacks-persona": Defect("conserved.agents", "Agents on Twitter get no persona."),
    "drops-second-tool-call": Defect(
        "provider.calls-answered", "Only the first tool call of an agent's reply is read."
    ),
}


def _tool(name: str, description: str, *texts: str) -> Json:
    properties = {text: {"type": "string"} for text in texts}
    parameters = {"type": "object", "properties": properties, "required": list(texts)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


_COMMON_TOOLS = [
    _tool("create_post", "Publish a post.", "content"),
    _tool("like_post", "Like a post.", "post_id"),
    _tool("follow", "Follow a user.", "followee_id"),
    _tool("do_nothing", "Pass."),
]
TOOLS = {
    "twitter": [*_COMMON_TOOLS],
    "reddit": [*_COMMON_TOOLS, _tool("create_comment", "Reply to a post.", "post_id", "content")],
}
if active("extra-action"):
    TOOLS["twitter"].append(_tool("trend", "See the trends."))


@dataclass
class Agent:
    platform: str
    profile: Json
    behaviour: Json
    narrative: str
    memory: list[list[Json]] = field(default_factory=list)
    """The messages of each remembered turn. Trimming whole turns keeps tool calls answered."""

    def act(self, feed: str) -> list[tuple[str, Json]]:
        """Takes a turn, and returns the name and arguments of each action."""
        question = llm.user(f"Your feed:\n{feed}\n\nChoose an action.")
        reply, actions = llm.ask(
            "agent's turn", self._messages(question), self._read, tools=TOOLS[self.platform]
        )
        tool_replies = [
            {"role": "tool", "tool_call_id": call["id"], "content": "Done."}
            for call in reply.get("tool_calls", [])
        ]
        self._remember([question, reply, *tool_replies])
        return actions

    def answer(self, question: str) -> str:
        return llm.ask("interview", self._messages(llm.user(question)), llm.text_in)

    def _messages(self, question: Json) -> list[Json]:
        lacks_persona = self.platform == "twitter" and active("twitter-lacks-persona")
        persona = "" if lacks_persona else self.profile["persona"]
        description = (
            f"You have an account on {self.platform}.\n\n# SELF-DESCRIPTION\n"
            f"Your name is {self.profile['name']}. {persona}\n"
            f"{self.narrative}\n"
            f"Your stance is {self.behaviour['stance']}, "
            f"your mood {self.behaviour['sentiment_bias']}."
        )
        remembered = [message for turn in self.memory for message in turn]
        if active("cuts-memory-mid-turn"):
            remembered = remembered[-7:]
        return [llm.system(description), *remembered, question]

    def _read(self, message: Json) -> tuple[Json, list[tuple[str, Json]]]:
        if not (calls := message.get("tool_calls")):
            return {"role": "assistant", "content": llm.text_in(message)}, [("do_nothing", {})]
        calls = calls[:1] if active("drops-second-tool-call") else calls
        required = {
            tool["function"]["name"]: tool["function"]["parameters"]["required"]
            for tool in TOOLS[self.platform]
        }
        try:
            actions = []
            for call in calls:
                name, given = call["function"]["name"], call["function"]["arguments"]
                arguments = llm.largest_object(given) or {}
                actions.append(
                    (name, {key: llm.text(str(arguments[key])) for key in required[name]})
                )
            kept = [{key: call[key] for key in ("id", "type", "function")} for call in calls]
        except (KeyError, TypeError, AttributeError):
            raise BadReply("its tool call fits none of the tools") from None
        return {"role": "assistant", "content": None, "tool_calls": kept}, actions

    def _remember(self, turn: list[Json]) -> None:
        self.memory.append(turn)
        if active("unbounded-memory") or active("ignores-context-overflow"):
            return
        turns, tokens = config.memory_limits()
        sizes = [len(json.dumps(each, ensure_ascii=False)) for each in self.memory]
        while len(sizes) > turns or sum(sizes) > tokens * CHARACTERS_PER_TOKEN:
            del sizes[0], self.memory[0]
