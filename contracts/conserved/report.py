"""The report's sections and its tools' results reach the report and the chat."""

import itertools
import re
from collections.abc import Iterator

from contracts.support.canaries import (
    calls_during,
    done,
    entities_by_id,
    has_canaries,
    owner_of,
    resident,
    runs_of,
    unreached,
)
from contracts.support.flow_checker import (
    CAUSES,
    Destination,
    Items,
    Scope,
    latest_answer,
    unowned,
)
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, contract
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.script import Canaries
from mirofish_contracts.core.steps import (
    Build,
    Report,
)
from mirofish_contracts.core.steps.canaries import Converse
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of
from mirofish_contracts.pipeline.flows import ONCE, ORDERED, PRIVATE

# A stack may cut a longer report for the chat.
_WHOLE_REPORT = 10_000
# A stack may forget a chat's older turns. Each has a question and an answer.
_REMEMBERED_MESSAGES = 6


@contract(
    "conserved.report",
    "The report holds every line of every section, in order, rests on the graph and the run, and "
    "reaches the chat with its earlier turns.",
    boundary="model -> report",
    behind="report",
    causes=CAUSES,
    must_reach=("section text at the report",),
    help=Help(
        tries="Each line of each section gets a distinct word, which is looked for in the report "
        "and in the chat. The report's model searches the graph and interviews agents.",
        why="A report that was cut, or written without the run, is marked complete.",
        fix="Publish every line in order, and give the model what its tools found.",
        steps=("report", "converse"),
    ),
)
@reads_whole_texts()
def report(history: History) -> Iterator[Finding]:
    yield from unreached(history, Report)
    if not (has_canaries(history) and (script := history.scenario.script.canaries)):
        return
    text = None
    for act in (each for each in history.acts if each.outcome == "done"):
        # A request that is not forced may just return the report that exists.
        if isinstance(act.step, Report) and (text is None or calls_during(history, act, "section")):
            text = str(act.data(routes.REPORT).get("markdown_content"))
            yield from _one_report(history, act, script, text)
        elif isinstance(act.step, Converse) and text is not None:
            yield from _chat(history, act, text)


def _one_report(history: History, act: Act, script: Canaries, text: str) -> Iterator[Finding]:
    yield from latest_answer(history, act, "outline", routes.REPORT, "the report")
    scope, calls = Scope(history, act), calls_during(history, act, "section")
    outline = rows(mapping(act.data(routes.REPORT).get("outline")).get("sections"))
    planned = range(max(min(script.sections, canaries.MOST_SECTIONS), len(outline)))
    plan = [canary("heading", 0), canary("heading", 1), *(canary("title", n) for n in planned)]
    # A stack may bring its own outline, and never ask the model for one.
    plan = plan if history.calls_at("outline") else []
    asked = [each for call in calls for each in call.words]
    yield from scope.check(
        "report",
        plan=unowned(plan),
        section_prompts=Destination("the section prompts", unowned(asked)),
        report=Destination("the report", unowned([text])),
    )
    titles = [each for each in canaries_in(plan, "title") if each in asked and each in text]
    yield from _section_text(scope, titles, calls, text, script.section_length)
    yield from _tool_results(scope, calls)
    if any(run.end.began < act.began for run in runs_of(history)):
        prompts = history.calls_at("outline", "section")
        arrives = any(canaries_in(call.words, "post", "notice") for call in prompts)
        yield from scope.expect("the agents' posts", "any post", "the report's prompts", arrives)


def _section_text(
    scope: Scope, titles: list[str], calls: list[Call], text: str, length: int
) -> Iterator[Finding]:
    """Every whole line is in the report, under its own title."""
    sent: Items = [
        (title, _letters(line))
        for title in titles
        for line in canaries.section_lines(parts_of(title)[1][0], length)
    ]
    found = Destination("the report", _lines_in(text, sent))
    yield from scope.compare("section text", sent, found, ONCE | ORDERED | PRIVATE)
    if not titles:
        # Under titles that are not its own, the model writes the first section's lines for each.
        written = set(canaries_in([call.reply for call in calls], "text"))
        sent = unowned(
            _letters(e) for e in canaries.section_lines(0) if written & {*canaries_in(e)}
        )
        found = Destination("the report", unowned(line for _, line in _lines_in(text, sent)))
        yield from scope.compare("section text", sent, found)


def _letters(text: str) -> str:
    """The words of a text without its markup, which a stack may restyle."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"&#?\w+;", " ", text)))


def _lines_in(text: str, lines: Items) -> Items:
    """Those of the lines that are in the text, in its order, each under the title before it."""
    plain = _letters(text)
    hits = [(m.start(), line) for _, line in lines for m in re.finditer(re.escape(line), plain)]
    return [("".join(canaries_in(plain[:at], "title")[-1:]), line) for at, line in sorted(hits)]


def _tool_results(scope: Scope, calls: list[Call]) -> Iterator[Finding]:
    """What a tool finds reaches the next prompt of the model that called it."""
    history, build = scope.history, done(scope.history, Build)
    for call, following in itertools.pairwise(calls):
        tool = re.search(r'<tool_call>\s*{"name": "(\w+)"', call.reply)
        if not (tool and following.prompt.startswith(call.prompt)):
            continue
        result = following.prompt[len(call.prompt) :]
        if tool[1] == canaries.INTERVIEW_TOOL:
            between = [each for each in history.calls if call.at < each.at < following.at]
            runs = [run for run in runs_of(history) if run.end.ended < call.at]
            # A stack has other code for a run on one platform.
            suffix = ", on one platform" if runs and len(runs[-1].platforms) == 1 else ""
            yield from _interview_tool(Scope(history, scope.act, between, suffix), result)
        elif build and canaries_in(build.data(routes.GRAPH), "fact"):
            what, arrives = f"result of {tool[1]}", bool(canaries_in(result, "fact"))
            yield from scope.expect(what, "a fact of the graph", "the section prompts", arrives)


def _interview_tool(scope: Scope, result: str) -> Iterator[Finding]:
    """The agents that the model chose are asked, and each answer is under its speaker's name."""
    # A closed run takes no interviews.
    if not (calls := scope.calls_at("interview")):
        return
    where = "the section prompts"
    yield from scope.check("interview tool", tool_result=Destination(where, unowned([result])))
    if scope.calls_at("agent-selection"):
        by_id = entities_by_id(scope.history)
        chosen = unowned(by_id[key] for key in map(str, canaries.CONSULTED) if key in by_id)
        asked = Destination("the interview prompt", unowned(map(owner_of, calls)))
        yield from scope.compare("chosen agent", chosen, asked)
    # A name may stand before its answer or after it, so they are paired by their order.
    speakers = {each: owner_of(call) for call in calls for each in canaries_in(call.reply, "voice")}
    spoke = unowned(speakers[each] for each in canaries_in(result) if each in speakers)
    named = Destination(where, unowned(filter(None, map(resident, result.split()))) or None)
    yield from scope.compare("interviewed agent's name", spoke, named, ORDERED)


def _chat(history: History, chat: Act, text: str) -> Iterator[Finding]:
    earlier: list[str] = []
    for turn in chat.all(routes.CHAT):
        calls = [call for call in history.calls_at("chat") if turn.at <= call.at <= turn.ended]
        question = canaries_in(turn.sent["message"])
        yield from Scope(history, chat, calls[:1]).check(
            "chat",
            message=unowned(question),
            conversation=unowned([*earlier[-_REMEMBERED_MESSAGES:], *question] if earlier else []),
            report=unowned([text[:_WHOLE_REPORT]]),
            answer=unowned(canary("answer", *parts_of(each)[1]) for each in question if calls),
            reply=Destination("the reply", unowned([turn.body])),
        )
        earlier += [*question, *canaries_in(turn.body, "answer")[-1:]]
