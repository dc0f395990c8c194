"""The good answer at each stage: JSON data, or text.

In a script with canaries (`Script.canaries`), each thing in an answer gets a canary of its own.
"""

import functools
import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mirofish_contracts.core.markers import entity_name, first_entity_number
from mirofish_contracts.core.script import (
    ANSWER_WORD,
    DEFAULT_HOURS,
    DEFAULT_MINUTES,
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
from mirofish_contracts.pipeline import canaries
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of

Json = dict[str, Any]

_EVERY_HOUR = list(range(24))
# Close to the document's fact, so that a search finds it, but not the fact itself.
_QUERY = "ferry council study residents"
_FINAL = "Final Answer: "
_AGENT_ID = r"""agent_id["']?\s*[:=]\s*(\d+)"""
_AGENT_AND_ENTITY = re.compile(rf"{_AGENT_ID}(?:(?!agent_id).)*?resident(\d+)mfc", re.I | re.S)
_LONG_FACT_CHARACTERS = 480


@dataclass(frozen=True)
class Question:
    """What an answer may depend on: the scenario, and the texts of one call."""

    script: Script
    marker: str
    prompt: str = ""
    system: str = ""
    user_turns: Sequence[str] = ()
    model_turns: Sequence[str] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """The fields that the script or the settings put in place of the good ones."""
    number: int = 1
    """Which call of its stage this is. It tells a repeated job's answer from the first one."""

    @property
    def prose(self) -> str:
        return self.script.prose.replace(MARKER, self.marker)


def _numbers(text: object, kind: str) -> list[int]:
    """Returns the first number of each canary of that kind in the text."""
    return [parts_of(each)[1][0] for each in canaries_in(text, kind)]


def ontology(asked: Question) -> Json:
    # Every extraction prompt repeats the descriptions, so their marker attributes its call.
    marker, types = asked.marker, canaries.ENTITY_TYPES
    entities = dict.fromkeys(types, f"Of {marker}")
    edges, pairs = {"KNOWS": f"Neighbours in {marker}"}, [("Person", "Person")]
    if asked.script.canaries:
        entities = {e: f"Of {marker} and {canary('entitytype', n)}" for n, e in enumerate(types)}
        kinds = enumerate(canaries.EDGE_TYPES)
        edges = {kind: f"In {marker}, {canary('edgetype', n)}" for n, kind in kinds}
        pairs = [(source, target) for source in types for target in types]
    # Models like names that contain a reserved word.
    names = ("role", "full_name") if asked.script.is_steady else ("role",)
    attributes = [{"name": each, "type": "text", "description": "What they do"} for each in names]
    ends = [{"source": source, "target": target} for source, target in pairs]
    return {
        "entity_types": [
            {"name": name, "description": text, "attributes": attributes, "examples": ["x"]}
            for name, text in entities.items()
        ],
        "edge_types": [
            {"name": name, "description": text, "source_targets": ends, "attributes": []}
            for name, text in edges.items()
        ],
        "analysis_summary": "A town argues about its ferry.",
    }


def _entity(name: str, kind: str = "Person", **attributes: str) -> Json:
    return {"name": name, "type": kind, "summary": f"{name} lives here.", "attributes": attributes}


# Cached, because a graph library may ask about each of thousands in a call of its own.
@functools.lru_cache(maxsize=32)
def _population(agents: int, marker: str) -> list[Json]:
    return [_entity(entity_name(number, marker)) for number in range(agents)]


def extraction(text: str, agents: int, marker: str, *, steady: bool = False) -> Json:
    """Returns the entities that a chunk's canaries mention, or else the same for every chunk."""
    if steady or canaries_in(text, "line", "mention"):
        mentioned = dict.fromkeys(_numbers(text, "mention"))
        ties = [canaries.tie_of(each, agents) for each in mentioned if each < agents]
        # A debut brings one new entity, which is tied to those before it.
        debuts = dict.fromkeys(_numbers(text, "debut"))
        starts = [n - 1 for n in debuts if n] + [n for n in debuts if n == agents - 1]
        ties += [canaries.tie_of(each, agents) for each in starts]
        entities = [
            _entity(entity_name(each, marker), canaries.type_of(each), role=canary("role", each))
            for each in dict.fromkeys([*(end for tie in ties for end in tie[:2]), *debuts])
        ]
        facts = [(*tie[:3], f"Residents of {marker} share the ferry, {tie[3]}.") for tie in ties]
        # Two entities may have several facts of one type.
        second = f"They also share a boat in {marker}, {canary('fact', 0, 1)}."
        facts += [(*tie[:3], second) for tie in ties if steady and tie.source == 0]
    else:
        entities = _population(agents, marker)
        facts = [
            (0, 1, "KNOWS", f"Residents plan a ferry protest, {GRAPH_FACT}."),
            (1, 2, "KNOWS", "Two residents take the ferry together."),
        ][: max(agents - 1, 0)]
        if POST_FACT in text and agents:
            post = f"A resident posts about the ferry, {POST_FACT}."
            facts.append((agents - 1, 0, "KNOWS", post))
    key = "relationships" if '"relationships"' in text else "relations"
    return {"entities": entities, key: relation_rows(facts, marker)}


def relation_rows(facts: Sequence[tuple[int, int, str, str]], marker: str) -> list[Json]:
    """Returns the extraction's row for each source, target, type and fact."""
    # Forks name these fields differently.
    return [
        dict.fromkeys(("source", "source_name", "source_entity"), entity_name(source, marker))
        | dict.fromkeys(("target", "target_name", "target_entity"), entity_name(target, marker))
        | dict.fromkeys(("type", "relation", "relation_type"), kind)
        | dict.fromkeys(("fact", "description"), fact)
        for source, target, kind, fact in facts
    ]


def graph(asked: Question) -> Json:
    return extraction(
        asked.prompt, asked.script.agents, asked.marker, steady=asked.script.is_steady
    )


def scripted_extraction(text: str, script: Script, marker: str) -> Json:
    """Returns the extraction with the script's overrides, for a store that extracts by itself."""
    stated = json.dumps(script.replies.get("extraction", {})).replace(MARKER, marker)
    overrides: Json = json.loads(stated)
    return extraction(text, script.agents, marker, steady=script.is_steady) | overrides


def relations_in(extracted: Json) -> Any:
    return extracted.get("relations", extracted.get("relationships"))


def with_long_facts(data: Json, count: int) -> Json:
    """Adds `count` copies of the row that holds the graph's fact, each with a long fact."""
    data = dict(data)
    for name, rows in data.items():
        if isinstance(rows, list) and rows and isinstance(rows[0], dict):
            keys = [key for key, value in rows[0].items() if GRAPH_FACT in str(value)]
            data[name] = list(rows)
            for number in range(count if keys else 0):
                fact = f"At meeting {number} the council heard" + " the residents of the ferry" * 20
                data[name].append(rows[0] | dict.fromkeys(keys, fact[:_LONG_FACT_CHARACTERS]))
    return data


def persona(asked: Question) -> Json:
    number = first_entity_number(asked.prompt) or 0
    if asked.script.canaries:
        return canaries.profile_of(number, asked.marker)
    name = entity_name(number, asked.marker)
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


def time_config(asked: Question) -> Json:
    # Peak hours multiply the count by 1.5, so two thirds an hour wakes everyone in every round.
    return {
        "total_simulation_hours": DEFAULT_HOURS,
        "minutes_per_round": DEFAULT_MINUTES,
        "agents_per_hour_min": max(1, math.ceil(asked.script.agents * 2 / 3)),
        "agents_per_hour_max": max(1, asked.script.agents),
        "peak_hours": _EVERY_HOUR,
        "off_peak_hours": [],
        "morning_hours": [],
        "work_hours": [],
        "reasoning": "The debate never sleeps.",
    }


def event_config(asked: Question) -> Json:
    topics, direction = ["ferry"], "Opposition grows."
    posts = [{"content": f"{asked.marker} loses its ferry, {EVENT_WORD}.", "poster_type": "Person"}]
    if asked.script.canaries:
        topics += [canary("hottopic"), canary("edition", asked.number)]
        direction = f"Opposition grows, {canary('narrative')}."
        posts = canaries.opening_posts(asked.marker)
    return {
        "hot_topics": topics,
        "narrative_direction": direction,
        "initial_posts": posts,
        "reasoning": "One announcement opens the debate.",
    }


def agent_config(asked: Question) -> Json:
    """Returns a row for each agent that the prompt lists, with the overrides already applied."""
    if asked.script.canaries:
        listed = dict(_AGENT_AND_ENTITY.findall(asked.prompt))
        rows = [{"agent_id": int(k), **canaries.habits_of(int(v))} for k, v in listed.items()]
        return {"agent_configs": rows, **asked.overrides}
    habits = {
        "activity_level": 1.0,
        "posts_per_hour": 1.0,
        "comments_per_hour": 1.0,
        "active_hours": _EVERY_HOUR,
        "response_delay_min": 1,
        "response_delay_max": 5,
        "sentiment_bias": SENTIMENT,
        "stance": "neutral",
        "influence_weight": 1.0,
    }
    ids = dict.fromkeys(re.findall(_AGENT_ID, asked.prompt))
    return {"agent_configs": [{"agent_id": int(n), **habits, **asked.overrides} for n in ids]}


def _title(section: int) -> str:
    # In reverse alphabetical order, so that sorting by title shows.
    return f"{chr(ord('Z') - section % 26)} {canary('title', section)}"


def outline(asked: Question) -> Json:
    title, summary = f"Forecast for {asked.marker}", "A split."
    sections = [{"title": each, "description": each} for each in SECTION_TITLES]
    if asked.script.canaries:
        title = f"{title} {canary('heading', 0)}"
        summary = f"A split, {canary('heading', 1)} {canary('edition', asked.number)}."
        sections = [
            {"title": _title(n), "description": "Its part."}
            for n in range(asked.script.canaries.sections)
        ]
    return {"title": title, "summary": summary, "sections": sections}


def sub_queries(asked: Question) -> Json:
    ending = f" {canary('query')}" if asked.script.canaries else ""
    return {"sub_queries": [f"{_QUERY} {asked.marker}{ending}"]}


def agent_selection(asked: Question) -> Json:
    if asked.script.canaries:
        return {"selected_indices": list(canaries.CONSULTED), "reasoning": "They differ."}
    return {"selected_indices": [0], "reasoning": "The first will do."}


def questions(asked: Question) -> Json:
    ending = f", {canary('question', 0)}" if asked.script.canaries else ""
    return {"questions": [f"What will {asked.marker} do{ending}?"]}


def tool_call(tool: str, marker: str) -> str:
    call = {"name": tool, "parameters": {"query": f"{_QUERY} {marker}", "include_expired": True}}
    return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"


def final_answer(prose: str = "") -> str:
    return f"{_FINAL}Residents will resist the closure, {REPORT_FACT}. {prose}".strip()


def section(asked: Question) -> str:
    """Calls three tools, one a turn, and then gives the section's text."""
    tools, answer = ["panorama_search", "quick_search", "insight_forge"], final_answer(asked.prose)
    if asked.script.canaries:
        # The section is the one whose title the prompt names most, among those not yet written.
        titles = Counter(_numbers(asked.prompt, "title")).most_common()
        written = _numbers(asked.prompt, "text")
        number = next((each for each, _ in titles if each not in written), 0)
        lines = canaries.section_lines(number, asked.script.canaries.section_length)
        if asked.script.is_steady:
            # Whatever shows these unescaped loses them.
            lines = [f"{e} <{canary('bracket', number, n)}>" for n, e in enumerate(lines)]
            lines[:0] = [f"## {_title(number)}", f"### Background, {canary('subheading', number)}"]
        answer = _FINAL + "\n\n".join(lines)
        if (
            asked.script.canaries.consults
            and number == 0
            and canaries.INTERVIEW_TOOL in asked.prompt
        ):
            tools[0] = canaries.INTERVIEW_TOOL
    turns = asked.model_turns
    was_rejected = 0 < len(turns) < 5 and turns[-1].startswith("Final Answer")
    if len(turns) < len(tools) or was_rejected:
        return tool_call(tools[len(turns) % len(tools)], asked.marker)
    return answer


def _spoken(asked: Question, *speaker: int, ending: str = "") -> str:
    """Returns an answer in prose. Its canary names the speaker and the latest question."""
    if not asked.script.canaries:
        return f"Most residents object, {ANSWER_WORD}. {asked.prose}".strip()
    so_far = canaries_in(asked.user_turns, "question")
    latest = parts_of(so_far[-1])[1] if so_far else [0]
    return f"Most residents object, {ANSWER_WORD} {canary('answer', *speaker, *latest)}{ending}."


def chat(asked: Question) -> str:
    if asked.script.canaries and asked.script.canaries.consults and not asked.model_turns:
        return tool_call("quick_search", f"{asked.marker} {canary('search')}")
    return _spoken(asked)


def interview(asked: Question) -> str:
    speaker = first_entity_number(asked.system) or 0
    voice = canary("voice", speaker, int("reddit" in asked.system.lower()))
    return _spoken(asked, speaker, ending=f" {voice}")


def unknown(asked: Question) -> str:
    """Answers a fork's own stage. One that asks to polish a section gets the same text back."""
    if asked.script.canaries:
        if quoted := _numbers(asked.prompt, "text"):
            length = asked.script.canaries.section_length
            return "\n\n".join(canaries.section_lines(quoted[-1], length))
    elif REPORT_FACT in asked.prompt:
        return final_answer(asked.prose).removeprefix(_FINAL)
    return "Understood."
