"""The jobs of the pipeline: which calls each made, and whether the model's answer survived."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from contracts.support.runs import work_of
from mirofish_contracts.core import script
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.steps import (
    AwaitEnd,
    Build,
    Chat,
    Prepare,
    PrepareAgain,
    Report,
    SetFaults,
    Step,
    Upload,
)
from mirofish_contracts.core.steps.canaries import Converse
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in, habits_of
from mirofish_contracts.pipeline.ranges import HOURS

_STAGES: dict[type[Step], tuple[str, ...]] = {
    Upload: ("ontology",),
    Build: ("extraction",),
    Prepare: script.PREPARE_STAGES,
    AwaitEnd: ("agent",),
    Report: script.REPORT_STAGES,
    Chat: ("chat",),
    Converse: ("chat",),
}
BOUNDARIES: dict[type[Step], str] = {
    Upload: "model -> ontology",
    Build: "model -> graph",
    Prepare: "model -> prepare",
    AwaitEnd: "model -> runner",
    Report: "model -> report",
    Chat: "model -> report",
    Converse: "model -> report",
    PrepareAgain: "model -> prepare",
}


def jobs(history: History) -> Iterator[tuple[Act, list[Call]]]:
    """Yields the first act of each job, with the calls that it made."""
    for kind, stages in _STAGES.items():
        if (act := history.act(kind)) and act.outcome != "skipped":
            began = 0 if kind is AwaitEnd else act.began
            yield act, [call for call in history.calls_at(*stages) if began <= call.at <= act.ended]


def job_name(act: Act) -> str:
    return {AwaitEnd: "run", PrepareAgain: "prepare"}.get(type(act.step), act.step.name)


def planned_faults(history: History) -> list[script.Fault]:
    """The script's faults and those that steps set, apart from slow answers."""
    later = (step.faults for step in history.scenario.steps if isinstance(step, SetFaults))
    faults = itertools.chain(history.scenario.script.faults, *later)
    return [fault for fault in faults if fault.kind != "slow"]


def _entity_types(upload: Act) -> list[Any]:
    ontology = mapping(upload.data(routes.UPLOAD).get("ontology"))
    return [row["name"] for row in rows(ontology.get("entity_types")) if row.get("name")]


def personas_of(prepare: Act) -> list[dict[str, Any]]:
    return rows(prepare.data(routes.PROFILES).get("profiles"))


def agent_counts(prepare: Act) -> dict[str, int]:
    """The number of agents by each view. A prepare too large to await has only its claims."""
    if prepare.outcome == "skipped":
        counts = {"expected agents": prepare.data(routes.PREPARE)["expected_entities_count"]}
        stored = number(prepare.data(routes.SIMULATION).get("entities_count")) or 0
        if 0 < stored < counts["expected agents"]:
            counts["stored entities"] = int(stored)
        return counts
    counts = {
        f"{view.data.get('platform') or ''} profiles".strip(): len(rows(view.data.get("profiles")))
        for view in prepare.all(routes.PROFILES)
    }
    return counts | {"agent configs": len(rows(prepare.data(routes.CONFIG).get("agent_configs")))}


def published_text(report: Act) -> str:
    """The report's Markdown, or else its sections."""
    return str(report.data(routes.REPORT).get("markdown_content") or report_text(report))


def report_text(report: Act) -> str:
    """The report's Markdown and its sections together."""
    data = report.data(routes.REPORT)
    sections = rows(mapping(data.get("outline")).get("sections"))
    parts = [data.get("markdown_content"), *(section.get("content") for section in sections)]
    return "\n".join(part for part in parts if isinstance(part, str))


def what_was_lost(history: History, act: Act, stage: str) -> str:
    """Says what a finished job's result lacks of the model's answer at one stage, if anything."""
    agents, config = history.scenario.script.agents, act.data(routes.CONFIG)
    canaries = history.scenario.script.canaries
    match stage:
        case "ontology" if script.ENTITY_TYPE.lower() not in str(_entity_types(act)).lower():
            return "the ontology lacks the model's entity types"
        case "extraction":
            nodes = rows(act.data(routes.GRAPH).get("nodes"))
            found = sum(history.marker in str(each.get("name")).lower() for each in nodes)
            if found < agents:
                return f"the graph has {found} of {agents} entities"
            graph = str(act.data(routes.GRAPH))
            if agents > 1 and not (script.GRAPH_FACT in graph or canaries_in(graph, "fact")):
                return "the graph lacks the model's facts"
        case "profile":
            if sum(script.PERSONA_WORD in json.dumps(each) for each in personas_of(act)) < agents:
                return "an agent lacks the model's persona"
        case "time-config":
            reply = history.scenario.script.replies.get(stage, {})
            answered = reply.get(HOURS, script.DEFAULT_HOURS)
            if (stored := mapping(config.get("time_config")).get(HOURS)) != answered:
                return f"the model answered {answered} hours, and {stored} were stored"
        case "event-config" if script.EVENT_WORD not in str(config.get("event_config")):
            return "the stored events lack the model's opening post"
        case "agent-config":
            stored = [row.get("sentiment_bias") for row in rows(config.get("agent_configs"))]
            given = [habits_of(n)["sentiment_bias"] for n in range(agents)] if canaries else []
            if sum(each in (given or [script.SENTIMENT]) for each in stored) < agents:
                return "an agent's stored settings are not the model's"
        case "agent" if lost := work_of(history, act).lost_turns:
            return f"{lost} of the agents' turns were given up"
        case "outline":
            report = json.dumps(act.data(routes.REPORT))
            if not (script.SECTION_TITLES[-1] in report or canaries_in(report, "title")):
                return "the report lacks the model's outline"
        case "section":
            if published_text(act).count(script.REPORT_FACT) < len(script.SECTION_TITLES):
                return "the report lacks the model's text"
    return ""


def why_unusable(history: History, act: Act, bad_reply: Call) -> str:
    """Says why the result of a job that succeeded is of no use, if that is so."""
    match act.step:
        case Upload() if not _entity_types(act):
            return "the ontology has no named entity type"
        # An empty answer is a valid way to say that a text names nobody.
        case Build() if bad_reply.fault not in ("empty-object", "empty-list", "missing-field"):
            if history.scenario.script.agents and not rows(act.data(routes.GRAPH).get("nodes")):
                return "the graph is empty"
        case Prepare() if not personas_of(act):
            return "there is no persona"
        case Report():
            outline = act.data(routes.REPORT).get("outline")
            if outline is not None and not rows(mapping(outline).get("sections")):
                return "the report has no section"
    return ""
