"""Routes that write a report, read it, and ask about it."""

from typing import Literal

from flask import Response
from typing_extensions import TypedDict  # pydantic cannot read the standard one before Python 3.12.

from reference import report
from reference.api.routing import Count, Positive, Text, download, route
from reference.api.simulations import job_status
from reference.defects import Defect, active
from reference.errors import NotFound, Refused
from reference.store import Json, reports, simulations, tasks

DEFECTS = {
    "chat-response-is-object": Defect(
        "api.matches-schema", "Report chat's response is an object instead of text."
    ),
}


class Turn(TypedDict):
    role: Literal["user", "assistant"]
    content: str


def _view(written: Json) -> Json:
    return {key: value for key, value in written.items() if key not in ("log", "sections")}


def _newest(simulation_id: str) -> Json:
    """The simulation's newest report, or an empty record."""
    return report.newest(simulations.get(simulation_id)["simulation_id"]) or {}


@route("POST /api/report/generate")
def generate(simulation_id: Text, force_regenerate: bool = False) -> Json:
    written = report.begin(simulation_id, force=force_regenerate)
    return {key: written[key] for key in ("simulation_id", "report_id", "task_id", "status")}


@route("POST /api/report/generate/status")
def generation_status(simulation_id: str | None = None, task_id: str | None = None) -> Json:
    latest = _newest(simulation_id).get("task_id") if simulation_id else None
    return job_status(simulation_id, task_id or latest)


@route("GET /api/report/list")
def list_reports(simulation_id: str = "", limit: Positive = 50) -> list[Json]:
    return [_view(each) for each in reports.all(simulation_id=simulation_id or None)[:limit]]


@route("GET /api/report/by-simulation/{simulation_id}")
def report_of_simulation(simulation_id: str) -> Json:
    if not (written := _newest(simulation_id)):
        raise NotFound("The simulation has no report. Generate one first.")
    return _view(written)


@route("GET /api/report/check/{simulation_id}")
def check(simulation_id: str) -> Json:
    written = _newest(simulation_id)
    return {
        "has_report": bool(written),
        "report_id": written.get("report_id"),
        "report_status": written.get("status"),
        "interview_unlocked": written.get("status") == "completed",
    }


@route("POST /api/report/chat")
def chat(simulation_id: Text, message: Text, chat_history: list[Turn] | None = None) -> Json:
    answer = report.chat(simulation_id, message, [dict(turn) for turn in chat_history or ()])
    return {"response": {"response": answer} if active("chat-response-is-object") else answer}


@route("GET /api/report/{report_id}")
def get_report(report_id: str) -> Json:
    return _view(reports.get(report_id))


@route("DELETE /api/report/{report_id}")
def delete_report(report_id: str) -> None:
    reports.delete(report_id)


@route("GET /api/report/{report_id}/download")
def download_report(report_id: str) -> Response:
    written = reports.get(report_id)
    if written["status"] != "completed":
        raise Refused(f"The report's status is {written['status']}. Only a completed one has text.")
    return download(f"{report_id}.md", written["markdown_content"], "text/markdown")


@route("GET /api/report/{report_id}/progress")
def progress(report_id: str) -> Json:
    written = reports.get(report_id)
    share = tasks.get(written["task_id"])["progress"] if written["task_id"] else 0
    return {
        "status": written["status"],
        "progress": 100 if written["status"] == "completed" else share,
        "error": written["error"],
    }


@route("GET /api/report/{report_id}/sections")
def list_sections(report_id: str) -> Json:
    written = reports.get(report_id)
    sections = [
        {"section_index": index, "content": content}
        for index, content in enumerate(written["sections"], start=1)
    ]
    return {"sections": sections, "is_complete": written["status"] == "completed"}


@route("GET /api/report/{report_id}/section/{section_index}")
def get_section(report_id: str, section_index: Positive) -> Json:
    sections: list[Json] = list_sections(report_id)["sections"]
    if section_index > len(sections):
        raise NotFound(f"The report has {len(sections)} sections so far.")
    return sections[section_index - 1]


@route("GET /api/report/{report_id}/agent-log")
@route("GET /api/report/{report_id}/agent-log/stream")
def agent_log(report_id: str, from_line: Count = 0) -> Json:
    log = reports.get(report_id)["log"]
    return {"logs": log[from_line:], "from_line": from_line, "total_lines": len(log)}


@route("GET /api/report/{report_id}/console-log")
@route("GET /api/report/{report_id}/console-log/stream")
def console_log(report_id: str, from_line: Count = 0) -> Json:
    view = agent_log(report_id, from_line)
    lines = [f"{entry['timestamp']} {entry['details']['message']}" for entry in view["logs"]]
    return view | {"logs": lines}
