"""Writes a simulation's report, and answers questions about it."""

import ast
import re
from collections.abc import Callable
from datetime import datetime

from reference import graph, interviews, jobs, llm, preparation, runs
from reference.defects import Defect, active
from reference.errors import BadReply, NotFound, Refused
from reference.store import Json, graphs, now, projects, reports, simulations, tasks

TOOL_CALLS = 5
QUOTED_POSTS = 20

_TOOLS = """To search the graph, reply only with
<tool_call>{"name": "quick_search", "parameters": {"query": "..."}}</tool_call>
The tools quick_search, panorama_search and insight_forge return ever more facts."""
_FACTS_BY_TOOL = {"quick_search": 10, "panorama_search": 30, "insight_forge": 50}

OUTLINE_PROMPT = """Plan a report that answers the request.
Give "title", "summary" and "sections" (rows of title and description).

{evidence}"""
SECTION_PROMPT = f"""Write one section of a report, from the evidence alone.
{_TOOLS}
The tool interview_agents puts the query to agents, while their run is open.
When you know enough, reply with "Final Answer:" and the section's text."""
CHAT_PROMPT = f"""Answer questions about the report below, in plain text.
{_TOOLS}"""
SELECTION_PROMPT = """Choose whom to ask about: {query}
Give "selected_indices" and "reasoning".

{roster}"""

_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)
_BARE_CALL = re.compile(r'\{\s*"name"\s*:.*"parameters".*\}', re.DOTALL)
_INVENTED_RESULT = re.compile(r"<tool_result>.*?(?:</tool_result>|$)", re.DOTALL)
_STRAY_TAG = re.compile(r"</?tool_(?:call|result)>")

DEFECTS = {
    "second-report-runs": Defect(
        "stop.any-sequence", "A report is written beside one in progress."
    ),
    "report-blind-to-source": Defect(
        "report.sees-the-source", "The report's model sees the graph and never the documents."
    ),
    "publishes-tool-calls": Defect(
        "report.no-markup", "A reply whose tool call is not JSON is published as the section."
    ),
    "chat-ignores-report": Defect(
        "report.chat-uses-report", "Chat answers without the report in its prompt."
    ),
    "drops-last-section": Defect(
        "conserved.report", "The assembled report lacks its last section."
    ),
    "claims-full-coverage": Defect(
        "report.sees-the-source",
        "The report never sees the documents, and always gives its coverage as whole.",
        includes=("report-blind-to-source", "constant-notice"),
    ),
    "strips-action-lines": Defect(
        "conserved.report",
        "Tool protocol is stripped, and so is each line that begins with Action.",
    ),
}


def newest(simulation_id: str, status: str | None = None) -> Json | None:
    return next(iter(reports.all(simulation_id=simulation_id, status=status)), None)


def begin(simulation_id: str, *, force: bool) -> Json:
    """Returns the report that is done or in progress, or else starts a new one."""
    with simulations.locked(simulation_id, "report"):
        simulation = simulations.get(simulation_id)
        existing = newest(simulation_id)
        is_at_work = existing and existing["status"] in ("planning", "generating")
        if existing and is_at_work and not active("second-report-runs"):
            return existing
        if existing and existing["status"] == "completed" and not force:
            return existing
        if not simulation["config_generated"]:
            raise Refused("The simulation is not prepared, so there is nothing to report on.")
        project = projects.get(simulation["project_id"])
        graph_data = graphs.get(simulation["graph_id"])
        evidence = _evidence(project, graph_data, simulation)
        report_id = reports.create(
            simulation_id=simulation_id,
            graph_id=simulation["graph_id"],
            simulation_requirement=project["simulation_requirement"],
            status="planning",
            markdown_content="",
            sections=[],
            log=[],
            **dict.fromkeys(("outline", "completed_at", "error", "task_id")),
        )["report_id"]
        task_id = jobs.create("report_generate", simulation_id=simulation_id, report_id=report_id)
        report = reports.update(report_id, task_id=task_id)
    jobs.launch(task_id, simulation["project_id"], lambda: _write(report, graph_data, evidence))
    return report


def _evidence(project: Json, graph_data: Json, simulation: Json) -> str:
    request = project["simulation_requirement"]
    posts = [
        f"{action['agent_name']}: {action['action_args']['content'][:500]}"
        for action in runs.actions(simulation)
        if "content" in action["action_args"]
    ]
    parts = {
        "Request": request,
        "Facts in the graph": "\n".join(graph.search(graph_data, request, 30)["facts"]),
        "Latest posts": "\n".join(posts[:QUOTED_POSTS]),
    }
    if not active("report-blind-to-source") and not active("states-its-coverage"):
        parts["Documents"] = graph.source_of(project["project_id"])[: graph.SOURCE_CHARACTERS]
    return "\n\n".join(f"{heading}:\n{text}" for heading, text in parts.items())


def _write(report: Json, graph_data: Json, evidence: str) -> Json:
    report_id = report["report_id"]
    _log(report_id, "report_start", simulation_requirement=report["simulation_requirement"])
    outline = llm.ask_json("outline", OUTLINE_PROMPT.format(evidence=evidence), _read_outline)
    reports.update(report_id, status="generating", outline=outline)
    _log(report_id, "planning_complete", outline=outline)
    written = []
    for index, section in enumerate(outline["sections"], start=1):
        _log(report_id, "section_start", index, section["title"])
        messages = [
            llm.system(SECTION_PROMPT),
            llm.user(f"Section: {section['title']}\n\n{evidence}"),
        ]
        section["content"] = _answer_with_tools(
            "section", messages, graph_data, report["simulation_id"]
        )
        written.append(f"## {section['title']}\n\n{section['content']}\n")
        reports.update(report_id, outline=outline, sections=written)
        tasks.update(report["task_id"], progress=99 * index // len(outline["sections"]))
        _log(report_id, "section_complete", index, section["title"], content=written[-1])
    opening = f"# {outline['title']}\n\n> {outline['summary']}\n"
    project_id = simulations.get(report["simulation_id"])["project_id"]
    if len(graph.source_of(project_id)) > graph.SOURCE_CHARACTERS:
        opening += f"\nOnly the first {graph.SOURCE_CHARACTERS} characters were read directly.\n"
    if active("states-its-coverage"):
        opening += (
            f"\nBasis: {len(graph_data['edges'])} facts of the graph, and not the documents.\n"
        )
    markdown = "\n".join([opening, *written[: -1 if active("drops-last-section") else None]])
    _log(report_id, "report_complete", total_sections=len(written))
    reports.update(report_id, status="completed", markdown_content=markdown, completed_at=now())
    return {"report_id": report_id, "simulation_id": report["simulation_id"], "status": "completed"}


def _read_outline(reply: Json) -> Json:
    rows = llm.rows(reply, "sections", key="title")
    if not rows:
        raise BadReply("it plans no section")
    return {
        "title": llm.text(reply.get("title"), "Report"),
        "summary": llm.text(reply.get("summary")),
        "sections": [{"title": row["title"], "content": ""} for row in rows],
    }


def _answer_with_tools(
    what: str, messages: list[Json], graph_data: Json, simulation_id: str
) -> str:
    """Serves the model's tool calls until it answers."""
    for _ in range(TOOL_CALLS):
        reply = llm.ask(what, messages, _read_turn)
        if not (call := _CALL.search(reply)):
            return _published(reply)
        if active("publishes-tool-calls") and re.search(r"\b(True|False|None)\b", call[1]):
            return reply
        messages = [
            *messages,
            {"role": "assistant", "content": call[0]},
            llm.user(_use_tool(call[1], graph_data, simulation_id)),
        ]
    closing = llm.user("No more searches are allowed. Give your answer now.")
    return llm.ask(what, [*messages, closing], _answer_in)


def _read_turn(message: Json) -> str:
    reply = _INVENTED_RESULT.sub("", llm.text_in(message))
    if _BARE_CALL.fullmatch(reply):
        return f"<tool_call>{reply}</tool_call>"
    return reply if _CALL.search(reply) else _answer_in(message)


def _answer_in(message: Json) -> str:
    answer = _published(_CALL.sub("", _INVENTED_RESULT.sub("", llm.text_in(message))))
    if not answer or _BARE_CALL.fullmatch(answer):
        raise BadReply("it holds no answer")
    return answer


def _published(reply: str) -> str:
    if active("strips-action-lines"):
        reply = re.sub(r"(?m)^Action.*", "", reply)
    return _STRAY_TAG.sub("", reply.rpartition("Final Answer:")[2]).strip()


def _use_tool(written: str, graph_data: Json, simulation_id: str) -> str:
    parsers: tuple[Callable[[str], object], ...] = (llm.largest_object, ast.literal_eval)
    for parse in parsers:
        try:
            call = parse(written.strip())
            if isinstance(call, dict) and call["name"] == "interview_agents":
                return _interview(simulation_id, str(call["parameters"]["query"]))
            if isinstance(call, dict):
                query, limit = str(call["parameters"]["query"]), _FACTS_BY_TOOL[call["name"]]
                return "Found:\n" + "\n".join(graph.search(graph_data, query, limit)["facts"])
        except (ValueError, SyntaxError, KeyError, TypeError, RecursionError):
            continue
    return "That call fits none of the tools. Write it as JSON, with a name and a query."


def _interview(simulation_id: str, query: str) -> str:
    profiles = preparation.profiles_of(simulation_id)
    roster = "\n".join(f"{n}. {each['name']}: {each['bio']}" for n, each in enumerate(profiles))
    prompt = SELECTION_PROMPT.format(query=query, roster=roster)
    chosen = llm.ask_json("selection", prompt, lambda reply: list(reply["selected_indices"]))
    questions = [{"agent_id": each, "prompt": query, "platform": None} for each in chosen]
    try:
        answers = interviews.ask(
            simulations.get(simulation_id), questions, interviews.DEFAULT_SECONDS
        )
    except (Refused, NotFound) as error:
        return f"Nobody could be asked. {error}"
    return "\n".join(f"{profiles[e['agent_id']]['name']}: {e['response']}" for e in answers)


def _log(
    report_id: str,
    action: str,
    index: int | None = None,
    title: str | None = None,
    **details: object,
) -> None:
    with reports.editing(report_id) as report:
        elapsed = datetime.now() - datetime.fromisoformat(report["created_at"])
        entry = {
            "timestamp": now(),
            "elapsed_seconds": round(elapsed.total_seconds(), 2),
            "report_id": report_id,
            "action": action,
            "stage": "completed" if action == "report_complete" else report["status"],
            "section_index": index,
            "section_title": title,
            "details": {"message": action.replace("_", " "), **details},
        }
        report["log"].append(entry)


def chat(simulation_id: str, message: str, earlier: list[Json]) -> str:
    graph_data = graphs.get(simulations.get(simulation_id)["graph_id"])
    if not (report := newest(simulation_id, "completed")):
        raise Refused("The simulation has no finished report. Generate one first.")
    text = "" if active("chat-ignores-report") else report["markdown_content"]
    instructions = f"{CHAT_PROMPT}\n\nRequest: {report['simulation_requirement']}\n\n{text}"
    history = [
        {"role": "assistant" if turn.get("role") == "assistant" else "user", "content": content}
        for turn in earlier[-10:]
        if (content := llm.text(turn.get("content")))
    ]
    messages = [llm.system(instructions), *history, llm.user(message)]
    return _answer_with_tools("chat", messages, graph_data, simulation_id)
