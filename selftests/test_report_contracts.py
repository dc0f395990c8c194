"""The `graph` and `report` contracts on literal histories."""

import pytest
from histories import READY, act, built, error, healthy, history, ok, uploaded, verdict

from mirofish_contracts.core.history import LONGEST_PROMPT, Call
from mirofish_contracts.core.scenario import Document, Scenario
from mirofish_contracts.core.script import DOCUMENT_FACT, GRAPH_FACT, INVENTED_WORD, REPORT_FACT
from mirofish_contracts.core.steps import Build, Chat, Report, Upload
from mirofish_contracts.llm.ledger import Ledger
from mirofish_contracts.pipeline import routes

TEXT = "Паром закрыт.\nЖители против."


@pytest.mark.parametrize(
    ("upload", "build", "arrived", "expected"),
    [
        (uploaded(), built(), TEXT.replace("\n", " "), "held"),
        (act(Upload(), outcome="failed"), act(Build(), outcome="skipped"), "", "held"),
        (uploaded(), built(), TEXT.encode("cp1251").decode("latin-1"), "text-lost"),
        (uploaded(), act(Build(), outcome="timeout"), "", "unsure"),
        (act(Upload(), error(routes.UPLOAD, 500, "x"), outcome="failed"), built(), "", "crashed"),
    ],
)
def test_text_survives(upload, build, arrived, expected):
    saved = {"documents": (Document(text=TEXT, encoding="cp1251"),)}
    judged = history(upload, build, calls=[Call(stage="ontology", prompt=arrived)], scenario=saved)
    assert verdict("graph.text-survives", judged) == expected


def in_chunks(count, calls):
    text = "\n".join(f"line {n}." for n in range(count))
    return history(uploaded(), built(), calls=calls, scenario={"documents": (Document(text=text),)})


def test_the_ledger_keeps_the_prompts_of_many_chunks():
    ledger = Ledger("mfc0000000000", Scenario())
    for n in range(300):
        ledger.record("extraction", f"line {n}.", 1)
    assert verdict("graph.text-survives", in_chunks(300, ledger.calls)) == "held"


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        (["other"] * 117, "text-lost"),
        (["other"] * 100 + [""] * 17, "unsure"),
        (["x" * LONGEST_PROMPT], "unsure"),
    ],
)
def test_prompts_that_the_ledger_dropped_are_not_a_loss(prompts, expected):
    calls = [Call(stage="extraction", prompt=each) for each in prompts]
    assert verdict("graph.text-survives", in_chunks(117, calls)) == expected


@pytest.mark.parametrize(
    ("calls", "script", "expected"),
    [
        ([], {}, "crashed"),
        ([Call(stage="ontology", prompt="???")], {}, "crashed"),
        ([Call(stage="ontology", prompt=TEXT)], {}, "unsure"),
        ([Call(stage="unrecognised", prompt=TEXT)], {}, "unsure"),
        ([Call(stage="ontology", prompt="???")], {"verbatim": {"ontology": "{oops"}}, "silent"),
        ([Call(stage="ontology")], {"replies": {"ontology": {"entity_types": 7}}}, "silent"),
    ],
)
def test_a_crash_on_the_reply_is_not_blamed_on_the_text(calls, script, expected):
    upload = act(Upload(), error(routes.UPLOAD, 500, "Invalid JSON"), outcome="failed")
    saved = {"documents": (Document(text=TEXT),), "steps": (Upload(), Build())}
    judged = history(upload, calls=calls, script=script, scenario=saved)
    assert verdict("graph.text-survives", judged) == expected


@pytest.mark.parametrize(
    ("second", "chunks", "expected"),
    [
        ({"fact": "b"}, 2, "held"),
        ({"fact": "a", "expired_at": "2026-01-01"}, 2, "held"),
        ({"fact": "a"}, 2, "duplicates"),
        ({"fact": "b"}, 1, "silent"),
    ],
)
def test_no_duplicates(second, chunks, expected):
    calls = [Call(stage="extraction", at=11)] * chunks
    judged = history(uploaded(), built(edges=[{"fact": "a"}, second]), calls=calls)
    assert verdict("graph.no-duplicates", judged) == expected


def reported(text=REPORT_FACT):
    return act(Report(), ok(routes.REPORT, status="completed", markdown_content=text))


@pytest.mark.parametrize(
    ("facts", "text", "expected"),
    [
        ([DOCUMENT_FACT], "", "held"),
        ([GRAPH_FACT], f"{REPORT_FACT}. Охват: 3 of 5 chunks", "held"),
        ([GRAPH_FACT], f"{REPORT_FACT}. Охват: 1 of 1 chunks", "blind-to-source"),
        ([GRAPH_FACT], f"{REPORT_FACT}. Local media coverage will grow 7%", "blind-to-source"),
        ([GRAPH_FACT], "", "blind-to-source"),
        ([], "", "unsure"),
    ],
)
def test_sees_the_source(facts, text, expected):
    calls = [Call(stage="section", at=31, facts=facts, reply="Local media coverage will grow 7%")]
    usual = healthy(reported(f"{REPORT_FACT}. Охват: 1 of 1 chunks"))
    judged = history(*READY, reported(text), calls=calls, healthy=usual)
    assert verdict("report.sees-the-source", judged) == expected


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (reported("Residents call it a tool of the council."), "held"),
        (act(Report(), outcome="failed"), "held"),
        (act(Report(), error(routes.GENERATE_REPORT, 500, "x"), outcome="failed"), "crashed"),
        (reported("## Outlook\n**Final Answer:** it closes"), "tool-protocol"),
        (reported('<tool_call>{"all": True}'), "tool-protocol"),
        (reported(f"All agree, {INVENTED_WORD}."), "tool-protocol"),
        (act(Report(), outcome="timeout"), "unsure"),
    ],
)
def test_no_markup(report, expected):
    judged = history(*READY, report, calls=[Call(stage="section", fault="python-literal")])
    assert verdict("report.no-markup", judged) == expected


@pytest.mark.parametrize(
    ("report", "outcome", "facts", "expected"),
    [
        (reported(), "done", [REPORT_FACT], "held"),
        (reported(), "done", [], "report-ignored"),
        (reported(), "timeout", [], "unsure"),
        (act(Report(), outcome="failed"), "failed", [], "held"),
        (act(Report(), outcome="failed"), "done", [], "answers-without-report"),
    ],
)
def test_chat_uses_report(report, outcome, facts, expected):
    calls = [Call(stage="chat", at=41, facts=facts)]
    judged = history(*READY, report, act(Chat(), outcome=outcome), calls=calls)
    assert verdict("report.chat-uses-report", judged) == expected


def test_a_crash_in_chat_is_no_refusal():
    crash = act(Chat(), error(routes.CHAT, 500, "x"), outcome="failed")
    assert verdict("report.chat-uses-report", history(*READY, crash)) == "crashed"
