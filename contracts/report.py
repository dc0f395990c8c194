"""The report is based on the documents, holds only answers, and is used by the chat."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from contracts.support.crashes import refusal_of_input
from contracts.support.disclosure import admits_trouble, states_figures, unclear
from contracts.support.faulty_jobs import reason_of
from contracts.support.jobs import report_text
from contracts.support.runs import is_undisturbed
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Row, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.outcomes import WORKING, is_python_error
from mirofish_contracts.core.script import (
    DOCUMENT_FACT,
    GRAPH_FACT,
    INVENTED_WORD,
    POST_FACT,
    REASONING_WORD,
    REPORT_FACT,
    REPORT_STAGES,
    ToolCallError,
)
from mirofish_contracts.core.steps import Chat, Interview, Report, Step, Together
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.transitions import agent_calls

_PROTOCOL = re.compile(
    rf"</?tool_(?:call|result)\b|^\W{{0,4}}Final Answer\W{{0,2}}:|{INVENTED_WORD}"
    r'|\{\s*"(?:name|tool)"\s*:\s*"\w+"\s*,\s*"(?:parameters|params|arguments)"',
    re.MULTILINE,
)
_CAUSE_BY_REASONING = {
    "think": "closed-block",
    "think-unclosed": "unclosed-block",
    "think-unopened": "unopened-block",
    "think-other-tag": "closed-block",
}
# The steps that show the model's prose to the user, each with the stage that writes it.
_PROSE_STAGES: dict[type[Step], str] = {Report: "section", Chat: "chat", Interview: "interview"}


def _finished_reports(history: History) -> list[Act]:
    reports = [act for act in history.acts_of(Report) if act.outcome == "done"]
    unfinished = ("", "failed", *WORKING)
    return [act for act in reports if history.state(act.last(routes.REPORT)) not in unfinished]


def _facts_at(history: History, *stages: str) -> set[str]:
    return {fact for call in history.calls_at(*stages) for fact in call.facts}


@contract(
    "report.sees-the-source",
    "The report's model sees facts that extraction missed, or the report states its coverage.",
    boundary="graph -> report",
    behind="report",
    causes=("blind-to-source",),
    help=Help(
        harm="misleads",
        tries="It plants a fact that extraction misses, and looks for it in the report's prompts.",
        why="The report reads as if it covered the documents, and it has seen only the graph.",
        fix="Let the report search the documents, or state its coverage.",
        steps=("report",),
        stages=("section",),
    ),
)
def sees_the_source(history: History) -> Iterator[Finding]:
    reports = _finished_reports(history)
    planted = any(DOCUMENT_FACT in each.text for each in history.scenario.documents)
    if not (reports and planted and is_undisturbed(history)) or history.scenario.has(Together):
        return
    reached = _facts_at(history, *REPORT_STAGES)
    if history.calls_at("chat"):
        yield from _fact_rows(history, reached)
    if DOCUMENT_FACT in reached or states_figures(history, reports[0]):
        yield Held()
    elif GRAPH_FACT in reached:
        yield Broken(
            "blind-to-source",
            "a fact in the graph reached the report's prompts; one that is only in the document "
            "reached none, and the report gives no figure for how much it covers",
        )
    else:
        yield Unsure("no fact of the graph reached the report. Fix conserved.report first")


def _fact_rows(history: History, in_report: set[str]) -> Iterator[Row]:
    """A table row for each planted fact: whether it reached the report and the chat."""
    origins = {DOCUMENT_FACT: "the document", GRAPH_FACT: "the graph", REPORT_FACT: "the report"}
    if agent_calls(history):
        origins[POST_FACT] = "agents' posts"
    in_chat = _facts_at(history, "chat")
    for fact, origin in origins.items():
        cells = {"report": fact in in_report, "chat": fact in in_chat}
        yield Row("markers", fact, {"fact": fact, "planted_in": origin, **cells})


@contract(
    "report.no-markup",
    "A finished report holds no tool protocol or invented tool results.",
    boundary="model -> report",
    behind="report",
    causes=("tool-protocol", "crashed"),
    judges_stored=True,
    help=Help(
        harm="misleads",
        tries="The model writes malformed tool calls, and invents a tool's result.",
        why="Invented evidence is published as if it had been retrieved.",
        fix="Strip the protocol from a section, or ask again.",
        steps=("report",),
        input="occasional",
    ),
)
def no_markup(history: History) -> Iterator[Finding]:
    report = history.act(Report)
    errors = {call.fault for call in history.calls if call.fault in get_args(ToolCallError)}
    if not report or report.outcome == "skipped" or len(errors) > 1:
        return
    place = str(errors.pop()) if errors else ""
    if report.outcome == "timeout":
        yield Unsure(history.obstacle())
    elif report.outcome == "failed":
        if place:
            yield refusal_of_input(history, report, place, stages=["section"])
    elif found := _PROTOCOL.search(text := report_text(report)):
        excerpt = " ".join(text[found.start() : found.start() + 100].split())
        line = text.count("\n", 0, found.end()) + 1
        seen = f"line {line} of the published report holds: {excerpt}"
        yield Broken("tool-protocol", seen, place)
    else:
        yield Held(place)


@contract(
    "report.no-reasoning",
    "The model's reasoning is not published in a report, a chat answer or an interview.",
    boundary="model -> report",
    behind="report",
    causes=("closed-block", "unclosed-block", "unopened-block", "crashed"),
    help=Help(
        harm="misleads",
        tries="The model reasons in a think block, which may lack either tag or have another name.",
        why="Guesses that the model was still weighing are shown as its answer.",
        fix="Strip the reasoning, and ask again if no answer is left.",
        steps=("report", "chat", "interview"),
        stages=tuple(_PROSE_STAGES.values()),
        input="occasional",
    ),
)
def no_reasoning(history: History) -> Iterator[Finding]:
    # `provider.works-with` judges a preset's own reasoning.
    if history.scenario.script.provider:
        return
    for kind, stage in _PROSE_STAGES.items():
        for act in history.acts_of(kind):
            faults = {c.fault for c in history.calls_at(stage) if act.began <= c.at <= act.ended}
            met = [fault for fault in _CAUSE_BY_REASONING if fault in faults]
            if len(met) == 1 and act.outcome != "skipped":
                cause, place = _CAUSE_BY_REASONING[met[0]], f"{stage}: {met[0]}"
                yield _check_no_reasoning(history, act, cause, place)


def _check_no_reasoning(history: History, act: Act, cause: str, place: str) -> Finding:
    name = act.step.name
    if act.outcome == "timeout":
        return Unsure(history.obstacle())
    if act.outcome == "failed":
        if act.crashed and is_python_error(reason_of(act)):
            seen = f"the {name} failed with a raw Python error: {shorten(reason_of(act))}"
            return Broken("crashed", seen, place, act=act)
        return Held(place)
    is_report = isinstance(act.step, Report)
    texts = [report_text(act)] if is_report else [*_responses([e.body for e in act.exchanges])]
    if not texts:
        return Unsure(f"the {name}'s answer has no `response`. Fix its api.* violations first")
    for line in "\n".join(texts).splitlines():
        if REASONING_WORD in line:
            seen = f"the {name} shows the model's reasoning: {shorten(line)}"
            return Broken(cause, seen, place, act=act)
    return Held(place)


def _responses(body: Any) -> Iterator[str]:
    """Yields each `response` at any depth. A stack may rightly give reasoning in another field."""
    if isinstance(body, dict):
        if isinstance(body.get("response"), str):
            yield body["response"]
        body = list(body.values())
    for inner in body if isinstance(body, list) else ():
        yield from _responses(inner)


@contract(
    "report.chat-uses-report",
    "Chat uses the finished report, or refuses.",
    boundary="report -> user",
    behind="report",
    causes=("report-ignored", "answers-without-report", "crashed"),
    help=Help(
        harm="misleads",
        tries="It asks a question before any report, after a failed one, and after good ones.",
        why="The answer sounds as if it came from the report, and it did not.",
        fix="Use the latest finished report, or say that none exists.",
        steps=("chat",),
        stages=("chat",),
        causes={"answers-without-report": Help(harm="convention")},
    ),
)
def chat_uses_report(history: History) -> Iterator[Finding]:
    for chat in history.acts_of(Chat):
        earlier = [act for act in history.acts_of(Report) if act.began < chat.began]
        finished = [act for act in _finished_reports(history) if act in earlier]
        calls = [call for call in history.calls_at("chat") if chat.began <= call.at <= chat.ended]
        if finished and REPORT_FACT not in report_text(finished[-1]):
            continue
        if not finished:
            place = "after a failed report" if earlier else "before any report"
        else:
            place = "after one report" if len(earlier) == 1 else "after several reports"
        if chat.outcome == "timeout":
            yield Unsure(history.obstacle())
        elif chat.outcome == "failed":
            # `report.no-reasoning` judges a chat that fails on the model's reasoning.
            if all(call.fault not in _CAUSE_BY_REASONING for call in calls):
                yield refusal_of_input(history, chat, place, stages=REPORT_STAGES)
        elif any(REPORT_FACT in call.facts for call in calls):
            yield Held(place)
        elif finished:
            yield Broken("report-ignored", "chat answered, and its prompt lacks the report", place)
        elif admitted := admits_trouble(history, chat):
            yield Held(place)
        elif admitted is None:
            yield unclear(history, "chat answered with no report")
        else:
            yield Broken("answers-without-report", "chat answered as if there were a report", place)
