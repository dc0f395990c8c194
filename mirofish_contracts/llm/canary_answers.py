"""The model's answers in a world, where each thing gets a planted word of its own."""

import json
import re
from collections import Counter
from typing import Any

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.markers import entity_name, first_entity_number
from mirofish_contracts.core.script import ANSWER_WORD, POST_FACT, Script
from mirofish_contracts.llm.reply import Reply, ToolCall
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline import canaries
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of

_LISTED_AGENT = re.compile(
    r"""agent_id["']?\s*[:=]\s*(\d+)(?:(?!agent_id).)*?resident(\d+)mfc""", re.I | re.S
)


def fields_for(stage: str, prompt: str, script: Script, marker: str) -> dict[str, Any]:
    """What is laid over the stage's ordinary answer."""
    assert script.world
    match stage:
        case "ontology":
            return _ontology(marker)
        case "profile":
            return canaries.profile_of(first_entity_number(prompt) or 0, marker)
        case "agent-config":
            listed = dict(_LISTED_AGENT.findall(prompt))
            rows = [{"agent_id": int(k), **canaries.habits_of(int(v))} for k, v in listed.items()]
            return {"agent_configs": rows}
        case "event-config":
            return {
                "hot_topics": ["ferry", canary("hottopic")],
                "narrative_direction": f"Opposition grows, {canary('narrative')}.",
                "initial_posts": canaries.opening_posts(marker),
            }
        case "agent-selection":
            return {"selected_indices": list(canaries.CONSULTED), "reasoning": "They differ."}
        case "questions":
            return {"questions": [f"What will {marker} do, {canary('question', 0)}?"]}
        case "sub-queries":
            return {"sub_queries": [f"ferry council study residents {marker} {canary('query')}"]}
        case "outline":
            # Against the alphabet, so that sorting by title shows.
            titles = [
                f"{chr(90 - n % 26)} {canary('title', n)}" for n in range(script.world.sections)
            ]
            return {
                "title": f"Forecast for {marker} {canary('heading', 0)}",
                "summary": f"A split, {canary('heading', 1)}.",
                "sections": [{"title": title, "description": "Its part."} for title in titles],
            }
    return {}


def _ontology(marker: str) -> dict[str, Any]:
    role = {"name": "role", "type": "text", "description": "What they do"}
    pairs = [
        {"source": a, "target": b} for a in canaries.ENTITY_TYPES for b in canaries.ENTITY_TYPES
    ]
    return {
        "entity_types": [
            {
                "name": name,
                "description": f"Of {marker} and {canary('entitytype', number)}",
                "attributes": [role],
                "examples": ["x"],
            }
            for number, name in enumerate(canaries.ENTITY_TYPES)
        ],
        "edge_types": [
            {
                "name": name,
                "description": f"In {marker}, {canary('edgetype', number)}",
                "source_targets": pairs,
                "attributes": [],
            }
            for number, name in enumerate(canaries.EDGE_TYPES)
        ],
    }


def found_in(
    text: str, residents: int, marker: str
) -> tuple[list[dict[str, Any]], list[tuple[int, int, str, str]]]:
    """The entities and the facts of a chunk: those whose mention it holds."""
    mentioned = (parts_of(each)[1][0] for each in dict.fromkeys(canaries_in(text, "mention")))
    ties = [canaries.tie_of(each, residents) for each in mentioned if each < residents]
    entities = [
        {
            "name": entity_name(each, marker),
            "type": canaries.type_of(each),
            "summary": f"{entity_name(each, marker)} lives here.",
            "attributes": {"role": canary("role", each)},
        }
        for each in dict.fromkeys(end for tie in ties for end in tie[:2])
    ]
    facts = [(*tie[:3], f"Residents of {marker} share the ferry, {tie.canary}.") for tie in ties]
    return entities, facts


def section_text(prompt: str) -> str:
    """For the title that the prompt names most, among those whose text it does not hold yet."""
    written = {parts_of(each)[1][0] for each in canaries_in(prompt, "text")}
    named = Counter(parts_of(each)[1][0] for each in canaries_in(prompt, "title"))
    section = next((each for each, _ in named.most_common() if each not in written), 0)
    return "\n\n".join(canaries.section_lines(section))


def spoken_answer(stage: str, request: ChatRequest) -> str:
    """It names the latest question, and in an interview who was asked, and on which platform."""
    asked = canaries_in(request.texts("user"), "question")
    question = parts_of(asked[-1])[1] if asked else [0]
    speaker = [first_entity_number(request.system) or 0] * (stage == "interview")
    voice = [canary("voice", each, int("reddit" in request.system.lower())) for each in speaker]
    planted = " ".join([canary("answer", *speaker, *question), *voice])
    return f"Most residents object, {ANSWER_WORD} {planted}."


def action(call: Call, request: ChatRequest, earlier: list[Call], marker: str) -> Reply:
    """A post in every other turn. In between, each action that is offered, once."""
    resident = first_entity_number(request.system) or 0
    offered = {
        tool["function"]["name"]: tool["function"].get("parameters") or {}
        for tool in request.body["tools"]
    }
    deck = sorted(offered.keys() - {"create_post"})
    name = "create_post" if "create_post" in offered else deck[0]
    if call.turn % 2 == 0 and call.turn // 2 <= len(deck):
        drawn = deck[(2 * resident + call.turn // 2 - 1) % len(deck)]
        commented = any(
            (each.action, each.platform) == ("create_comment", call.platform)
            and each.turn < call.turn
            for each in earlier
        )
        name = drawn if commented or "comment_id" not in str(offered[drawn]) else name
    planted = canary("post", resident, int(call.platform == "reddit"), call.turn)
    # Longer than any preview, with its word at the end.
    text = f"Keep the ferry of {marker}, {POST_FACT}. {'We need it. ' * 18}渡轮 {planted}"
    target = canaries.REPOSTED if name == "repost" else canaries.TARGET
    properties = offered[name].get("properties", {})
    arguments = {key: _argument(key, schema, text, target) for key, schema in properties.items()}
    call.action, call.reply = name, json.dumps(arguments)
    return Reply(None, (ToolCall(name, arguments),))


def _argument(name: str, schema: dict[str, Any], text: str, target: int) -> Any:
    if "content" in name:
        return text
    if schema.get("type") in ("integer", "number"):
        return target
    return str(target) if name.endswith("_id") else "ferry"


def note_words(call: Call, request: ChatRequest) -> None:
    call.words = canaries_in(request.messages)
    call.options = {k: v for k, v in request.body.items() if k not in ("messages", "tools")}
    call.options["tools"] = request.tools
    if call.stage in ("agent", "interview"):
        call.description = request.system
    if call.stage != "agent":
        call.prompt = request.prompt
