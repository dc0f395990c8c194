"""The good answer at each stage."""

import functools
import json
import math
import re
import zlib
from collections.abc import Mapping
from typing import Any

from mirofish_contracts.core.markers import entity_name, first_entity_number
from mirofish_contracts.core.script import (
    ANSWER_WORD,
    DEFAULT_HOURS,
    DEFAULT_MINUTES,
    ENTITY_TYPE,
    EVENT_WORD,
    GRAPH_FACT,
    MARKER,
    PERSONA_WORD,
    POST_FACT,
    REPORT_FACT,
    SECTION_TITLES,
    SENTIMENT,
    Script,
)
from mirofish_contracts.llm import canary_answers
from mirofish_contracts.llm.reply import Reply, json_reply
from mirofish_contracts.llm.shaping import shaped
from mirofish_contracts.llm.wire.chat_request import ChatRequest
from mirofish_contracts.pipeline.canaries import (
    INTERVIEW_TOOL,
    canaries_in,
    canary,
    parts_of,
    section_lines,
)

EMBEDDING_WIDTH = 768
EVERY_HOUR = list(range(24))
# Near the planted document fact, so that a search finds it, yet never the fact itself.
QUERY = "ferry council study residents"
_REPORT_TOOLS = ("panorama_search", "quick_search", "insight_forge")


def good_reply(
    stage: str, request: ChatRequest, script: Script, marker: str, fields: Mapping[str, Any]
) -> Reply:
    def extract(text: str) -> dict[str, Any]:
        return extraction(text, script.agents, marker) | script.replies.get("extraction", {})

    usual = _usual_reply(stage, request, script, marker, fields)
    return shaped(usual, stage, request, marker, fields, extract)


def _usual_reply(
    stage: str, request: ChatRequest, script: Script, marker: str, fields: Mapping[str, Any]
) -> Reply:
    """`fields` are laid over a JSON reply."""
    prose = script.prose.replace(MARKER, marker)
    if script.world:
        if stage == "chat" and script.world.consults and not request.texts("assistant"):
            return Reply(tool_call("quick_search", f"{marker} {canary('search')}"))
        if stage in ("chat", "interview"):
            return Reply(canary_answers.spoken_answer(stage, request))
        fields = canary_answers.fields_for(stage, request.prompt, script, marker) | dict(fields)
        if stage == "agent-config":
            return json_reply(fields)
    if stage == "section":
        text = canary_answers.section_text(request.prompt) if script.world else ""
        answer = f"Final Answer: {text}" if text else final_answer(prose)
        consults = script.world and script.world.consults and canary("text", 0, 0) in text
        is_offered = consults and INTERVIEW_TOOL in request.prompt
        tools = (INTERVIEW_TOOL, *_REPORT_TOOLS[1:]) if is_offered else _REPORT_TOOLS
        return Reply(_section(request, marker, answer, tools))
    if stage in ("chat", "interview"):
        return Reply(f"Most residents object, {ANSWER_WORD}. {prose}".strip())
    if stage == "agent-config":
        numbers = dict.fromkeys(re.findall(r"""agent_id["']?\s*[:=]\s*(\d+)""", request.prompt))
        rows = [_agent_config(int(number)) | dict(fields) for number in numbers]
        return json_reply({"agent_configs": rows})
    data = _json_answer(stage, request.prompt, script, marker)
    if data is None and not fields and "response_format" not in request.body:
        return Reply(_rewritten(request.prompt, script, prose) or "Understood.")
    return json_reply((data or {}) | json.loads(json.dumps(dict(fields)).replace(MARKER, marker)))


def _rewritten(prompt: str, script: Script, prose: str) -> str:
    """A stage of a fork's own may ask to polish a section. A model then keeps what it says."""
    if script.world:
        quoted = canaries_in(prompt, "text")
        return "\n\n".join(section_lines(parts_of(quoted[-1])[1][0])) if quoted else ""
    return final_answer(prose).removeprefix("Final Answer: ") if REPORT_FACT in prompt else ""


def fields_of(stage: str) -> list[str]:
    """The names in a stage's answer. A stage that is answered in prose has none."""
    if stage == "agent-config":
        return ["agent_configs", *_agent_config(0)]
    return list(_json_answer(stage, "", Script(), MARKER) or ())


def _json_answer(stage: str, prompt: str, script: Script, marker: str) -> dict[str, Any] | None:
    match stage:
        case "ontology":
            return _ontology(marker)
        case "extraction":
            return extraction(prompt, script.agents, marker)
        case "profile":
            return _profile(entity_name(first_entity_number(prompt) or 0, marker))
        case "time-config":
            return _time_config(script.agents)
        case "event-config":
            return {
                "hot_topics": ["ferry"],
                "narrative_direction": "Opposition grows.",
                "initial_posts": [
                    {"content": f"{marker} loses its ferry, {EVENT_WORD}.", "poster_type": "Person"}
                ],
                "reasoning": "One announcement opens the debate.",
            }
        case "outline":
            sections = [{"title": title, "description": title} for title in SECTION_TITLES]
            return {"title": f"Forecast for {marker}", "summary": "A split.", "sections": sections}
        case "sub-queries":
            return {"sub_queries": [f"{QUERY} {marker}"]}
        case "agent-selection":
            return {"selected_indices": [0], "reasoning": "The first will do."}
        case "questions":
            return {"questions": [f"What will {marker} do?"]}
    return None


def _ontology(marker: str) -> dict[str, Any]:
    # The descriptions return in every extraction prompt, which attributes chunks with no marker.
    role = {"name": "role", "type": "text", "description": "What they do"}
    return {
        "entity_types": [
            {"name": name, "description": f"Of {marker}", "attributes": [role], "examples": ["x"]}
            for name in ("Person", "Organization", ENTITY_TYPE)
        ],
        "edge_types": [
            {
                "name": "KNOWS",
                "description": f"Neighbours in {marker}",
                "source_targets": [{"source": "Person", "target": "Person"}],
                "attributes": [],
            }
        ],
        "analysis_summary": "A town argues about its ferry.",
    }


@functools.lru_cache(maxsize=32)
def _residents(agents: int, marker: str) -> tuple[list[str], list[dict[str, Any]]]:
    """Graphiti asks about each of thousands in a call of its own."""
    names = [entity_name(number, marker) for number in range(agents)]
    return names, [
        {"name": name, "type": "Person", "summary": f"{name} lives here.", "attributes": {}}
        for name in names
    ]


def extraction(text: str, agents: int, marker: str) -> dict[str, Any]:
    """The same entities and facts for every chunk, and a post's fact if the text holds one."""
    names, entities = _residents(agents, marker)
    facts = [(0, 1, "KNOWS", f"Residents plan a ferry protest, {GRAPH_FACT}.")]
    facts.append((1, 2, "KNOWS", "Two residents take the ferry together."))
    facts = [fact for fact in facts if fact[1] < agents]
    if POST_FACT in text and names:
        facts.append((agents - 1, 0, "KNOWS", f"A resident posts about the ferry, {POST_FACT}."))
    if canaries_in(text, "line", "mention"):
        entities, facts = canary_answers.found_in(text, agents, marker)
    relations = [
        {
            **dict.fromkeys(("source", "source_name", "source_entity"), names[source]),
            **dict.fromkeys(("target", "target_name", "target_entity"), names[target]),
            # Forks name these fields differently.
            **dict.fromkeys(("type", "relation", "relation_type"), kind),
            **dict.fromkeys(("fact", "description"), fact),
        }
        for source, target, kind, fact in facts
    ]
    key = "relationships" if '"relationships"' in text else "relations"
    return {"entities": entities, key: relations}


def _profile(name: str) -> dict[str, Any]:
    return {
        "bio": f"{name} commutes by ferry.",
        "persona": f"{name} speaks plainly, {PERSONA_WORD}.",
        "age": 41,
        "gender": "female",
        "mbti": "ISTJ",
        "country": "Norway",
        "profession": "Baker",
        "interested_topics": ["ferry"],
    }


def _time_config(agents: int) -> dict[str, Any]:
    # Peak hours multiply the count by 1.5, so two thirds an hour wakes everyone in every round.
    return {
        "total_simulation_hours": DEFAULT_HOURS,
        "minutes_per_round": DEFAULT_MINUTES,
        "agents_per_hour_min": max(1, math.ceil(agents * 2 / 3)),
        "agents_per_hour_max": max(1, agents),
        "peak_hours": EVERY_HOUR,
        "off_peak_hours": [],
        "morning_hours": [],
        "work_hours": [],
        "reasoning": "The debate never sleeps.",
    }


def _agent_config(number: int) -> dict[str, Any]:
    return {
        "agent_id": number,
        "activity_level": 1.0,
        "posts_per_hour": 1.0,
        "comments_per_hour": 1.0,
        "active_hours": EVERY_HOUR,
        "response_delay_min": 1,
        "response_delay_max": 5,
        "sentiment_bias": SENTIMENT,
        "stance": "neutral",
        "influence_weight": 1.0,
    }


def tool_call(tool: str, marker: str) -> str:
    call = {"name": tool, "parameters": {"query": f"{QUERY} {marker}", "include_expired": True}}
    return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"


def final_answer(prose: str = "") -> str:
    return f"Final Answer: Residents will resist the closure, {REPORT_FACT}. {prose}".strip()


def _section(request: ChatRequest, marker: str, answer: str, tools: tuple[str, ...]) -> str:
    turns = request.texts("assistant")
    sent_back = bool(turns) and turns[-1].startswith("Final Answer") and len(turns) < 5
    if len(turns) < len(tools) or sent_back:
        return tool_call(tools[len(turns) % len(tools)], marker)
    return answer


def embedding(text: str, width: int = EMBEDDING_WIDTH) -> list[float]:
    """A bag of words, so that texts which share words lie near each other."""
    vector = [0.0] * width
    vector[0] = 1.0
    for each in text.lower().split():
        vector[zlib.crc32(each.encode(errors="replace")) % width] += 1.0
    return vector
