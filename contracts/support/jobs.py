"""The jobs of the pipeline: which calls each made, and whether the model's answer survived."""

import json
from typing import Any

from contracts.support.runs import work_of
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.script import (
    DEFAULT_HOURS,
    ENTITY_TYPE,
    EVENT_WORD,
    GRAPH_FACT,
    PERSONA_WORD,
    PREPARE_STAGES,
    REPORT_FACT,
    REPORT_STAGES,
    SECTION_TITLES,
    SENTIMENT,
)
from mirofish_contracts.core.steps import AwaitEnd, Build, Chat, Prepare, Report, Step, Upload
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.ranges import HOURS

JOB_STAGES: dict[type[Step], tuple[str, ...]] = {
    Upload: ("ontology",),
    Build: ("extraction",),
    Prepare: PREPARE_STAGES,
    AwaitEnd: ("agent",),
    Report: REPORT_STAGES,
    Chat: ("chat",),
}
BOUNDARIES: dict[type[Step], str] = {
    Upload: "model -> ontology",
    Build: "model -> graph",
    Prepare: "model -> prepare",
    AwaitEnd: "model -> runner",
    Report: "model -> report",
    Chat: "model -> report",
}


def jobs(history: History) -> list[tuple[Act, list[Call]]]:
    """The first act of each job, with the calls that it made."""
    found = []
    for kind, stages in JOB_STAGES.items():
        if (act := history.act(kind)) and act.outcome != "skipped":
            began = 0 if kind is AwaitEnd else act.began
            found.append(
                (act, [c for c in history.calls_at(*stages) if began <= c.at <= act.ended])
            )
    return found


def job_name(act: Act) -> str:
    return "run" if isinstance(act.step, AwaitEnd) else act.step.name


def entity_types(upload: Act) -> list[Any]:
    ontology = mapping(upload.data(routes.UPLOAD).get("ontology"))
    return [row["name"] for row in rows(ontology.get("entity_types")) if row.get("name")]


def node_count(build: Act) -> int:
    return len(rows(build.data(routes.GRAPH).get("nodes")))


def personas_of(prepare: Act) -> list[dict[str, Any]]:
    return rows(prepare.data(routes.PROFILES).get("profiles"))


def published_text(report: Act) -> str:
    return str(report.data(routes.REPORT).get("markdown_content") or report_text(report))


def report_text(report: Act) -> str:
    data = report.data(routes.REPORT)
    sections = rows(mapping(data.get("outline")).get("sections"))
    parts = [data.get("markdown_content"), *(section.get("content") for section in sections)]
    return "\n".join(part for part in parts if isinstance(part, str))


def what_was_lost(history: History, act: Act, stage: str) -> str:
    """How a finished job's result lacks the model's good answer at one stage, or nothing."""
    script, config = history.scenario.script, act.data(routes.CONFIG)
    match stage:
        case "ontology" if ENTITY_TYPE.lower() not in str(entity_types(act)).lower():
            return "the ontology lacks the model's entity types"
        case "extraction":
            nodes = rows(act.data(routes.GRAPH).get("nodes"))
            found = sum(history.marker in str(each.get("name")).lower() for each in nodes)
            if found < script.agents:
                return f"the graph has {found} of {script.agents} entities"
            if script.agents > 1 and GRAPH_FACT not in str(act.data(routes.GRAPH)):
                return "the graph lacks the model's facts"
        case "profile":
            if sum(PERSONA_WORD in json.dumps(each) for each in personas_of(act)) < script.agents:
                return "a profile lacks the model's persona"
        case "time-config":
            answered = script.replies.get(stage, {}).get(HOURS, DEFAULT_HOURS)
            if (stored := mapping(config.get("time_config")).get(HOURS)) != answered:
                return f"the model answered {answered} hours, and {stored} were stored"
        case "event-config" if EVENT_WORD not in str(config.get("event_config")):
            return "the stored events lack the model's opening post"
        case "agent-config":
            stored = [row.get("sentiment_bias") for row in rows(config.get("agent_configs"))]
            if stored.count(SENTIMENT) < script.agents:
                return "an agent's stored settings are not the model's"
        case "agent" if lost := work_of(history, act).lost_turns:
            return f"{lost} of the agents' turns were given up"
        case "outline" if SECTION_TITLES[-1] not in json.dumps(act.data(routes.REPORT)):
            return "the report lacks the model's outline"
        case "section" if published_text(act).count(REPORT_FACT) < len(SECTION_TITLES):
            return "the report lacks the model's text"
    return ""
