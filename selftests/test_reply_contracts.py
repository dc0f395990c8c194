"""The contracts about reasoning and about two objects in a reply, on literal histories."""

import pytest
from histories import READY, act, ended, error, healthy, history, ok, started, uploaded, verdict

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.script import ANSWER_WORD, REASONING_WORD, REPORT_FACT, Fault
from mirofish_contracts.core.steps import Chat, Interview, Report, Upload
from mirofish_contracts.pipeline import routes

PYTHON_ERROR = "'NoneType' object has no attribute 'strip'"


def failed(step, route, status, reason):
    return act(step, error(route, status, reason), outcome="failed")


def reported(text):
    return act(Report(), ok(routes.REPORT, status="completed", markdown_content=text))


def chatted(**data):
    return act(Chat(), ok(routes.CHAT, **data))


def interviewed(text):
    result = {"platforms": {"twitter": {"response": ANSWER_WORD}, "reddit": {"response": text}}}
    return act(Interview(), ok(routes.INTERVIEW, result=result))


@pytest.mark.parametrize(
    ("last", "stage", "fault", "expected"),
    [
        (reported(f"<think>\n{REASONING_WORD}"), "section", "think-unclosed", "unclosed-block"),
        (reported(f"Only the tag went, {REASONING_WORD}"), "section", "think", "closed-block"),
        (reported(REPORT_FACT), "section", "think-unclosed", "held"),
        (reported("## Outlook"), "section", "think-unclosed", "held"),
        (reported(REPORT_FACT), "section", None, "silent"),
        (act(Report(), outcome="timeout"), "section", "think", "unsure"),
        (chatted(response=f"{REASONING_WORD}</think>"), "chat", "think-unopened", "unopened-block"),
        (chatted(response={"response": REASONING_WORD}), "chat", "think-other-tag", "closed-block"),
        (chatted(response=ANSWER_WORD, reasoning=REASONING_WORD), "chat", "think", "held"),
        (chatted(text=REASONING_WORD), "chat", "think", "unsure"),
        (failed(Chat(), routes.CHAT, 500, "模型没有回答"), "chat", "think-unclosed", "held"),
        (failed(Chat(), routes.CHAT, 500, PYTHON_ERROR), "chat", "think-unclosed", "crashed"),
        (interviewed(REASONING_WORD), "interview", "think", "closed-block"),
        (interviewed(ANSWER_WORD), "interview", "think", "held"),
    ],
)
def test_no_reasoning(last, stage, fault, expected):
    judged = history(*READY, last, calls=[Call(stage=stage, at=31, fault=fault)])
    assert verdict("report.no-reasoning", judged) == expected


@pytest.mark.parametrize(("fault", "expected"), [("think-unclosed", "held"), (None, "no-answer")])
def test_an_interview_owes_only_an_answer_that_the_model_gave(fault, expected):
    empty = act(Interview(), ok(routes.INTERVIEW, result={"response": ""}), runners_before=1)
    calls = [Call(stage="interview", at=51, fault=fault)]
    judged = history(*READY, started(), ended(), empty, calls=calls)
    assert verdict("run.interview-answers", judged) == expected


def with_warning(upload):
    upload.exchanges[0].body["data"]["error"] = "The reply was unusable, so defaults are used."
    return upload


@pytest.mark.parametrize("kind", ["object-twice", "second-object", "two-fences"])
@pytest.mark.parametrize(
    ("upload", "expected"),
    [
        (uploaded(), "held"),
        (uploaded("Person"), "answer-dropped"),
        (with_warning(uploaded("Person")), "held"),
        (failed(Upload(), routes.UPLOAD, 500, "模型的回复不是 JSON"), "held"),
        (failed(Upload(), routes.UPLOAD, 502, "Bad reply: Extra data: line 2 column 1"), "held"),
        (failed(Upload(), routes.UPLOAD, 500, "Extra data: line 2 column 1"), "python-error"),
        (failed(Upload(), routes.UPLOAD, 500, PYTHON_ERROR), "python-error"),
        (act(Upload(), outcome="timeout"), "unsure"),
    ],
)
def test_two_objects(kind, upload, expected):
    script = {"faults": (Fault(kind=kind, stage="ontology"),)}
    calls = [Call(stage="ontology", at=1, fault=kind)]
    judged = history(upload, calls=calls, script=script, healthy=healthy(uploaded()))
    assert verdict("failure.two-objects", judged) == expected
