"""Each browser contract accepts and rejects a literal history."""

import subprocess
import sys
from typing import get_args

import pytest
from hypothesis import find, given

from contracts import ui
from mirofish_contracts.core.contract import CONTRACTS, Broken, Held, Row, Unsure
from mirofish_contracts.core.history import Act, Exchange, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import ERROR_WORD, Script
from mirofish_contracts.core.settings import Limits
from mirofish_contracts.core.steps import KillRunner, Prepare, Start
from mirofish_contracts.core.steps.browser import (
    MARKUP_CALL,
    Ask,
    FailWrite,
    FindStart,
    FindStop,
    OpenBrowser,
    OpenRun,
    Read,
    Visit,
    WatchFailure,
    Write,
)
from mirofish_contracts.core.steps.canaries import StartCapped
from mirofish_contracts.drivers.browser.failures import gives_reason
from mirofish_contracts.engine import suite
from mirofish_contracts.pipeline import routes
from strategies.ui import (
    PHASES,
    PLAIN_MARKUP,
    failed_writes,
    failures,
    finished_run,
    live_run,
    markup_texts,
    rarer_failures,
)

STEP_OF = {
    ui.failure_visible.id: WatchFailure(phase="run"),
    ui.one_write.id: FailWrite(write="create"),
    ui.stop_reachable.id: FindStop(),
    ui.commitment_confirmed.id: FindStart(),
    ui.viewing_is_harmless.id: Visit(page="run"),
    ui.text_stays_text.id: Read(passage="report"),
    ui.chat_renders.id: Ask(whom="agent"),
}
every_contract = pytest.mark.parametrize(
    "contract", [CONTRACTS[each] for each in STEP_OF], ids=list(STEP_OF)
)


def history(*acts, prose=PLAIN_MARKUP, **fields):
    scenario = Scenario(script=Script(prose=prose), steps=tuple(act.step for act in acts))
    return History(scenario=scenario, acts=list(acts), **fields)


def saw(step, **seen):
    return Act(step=step, seen=seen, screenshot="picture")


def outcomes(findings):
    broken = [each for each in findings if isinstance(each, Broken)]
    assert all(each.act.screenshot for each in broken)
    words = {Held: "held", Unsure: "unsure", Row: "listed"}
    return [words.get(type(each)) or each.cause for each in findings]


@every_contract
def test_a_history_without_a_browser_is_not_judged(contract):
    assert contract(history(Act(step=Prepare(), outcome="failed"))) == []


@every_contract
@pytest.mark.parametrize("outcome", ["timeout", "failed", "skipped"])
def test_an_unfinished_step_is_inconclusive(contract, outcome):
    act = Act(step=STEP_OF[contract.id], outcome=outcome, detail="the page froze")
    [unsure] = contract(history(act))
    assert "the page froze" in unsure.reason


@every_contract
def test_a_step_that_was_never_reached_is_inconclusive(contract):
    opening = Act(step=OpenBrowser(), outcome="failed", detail="no build")
    unfinished = history(opening, Act(step=STEP_OF[contract.id]))
    unfinished.acts.pop()
    assert contract(unfinished) == [Unsure("open-browser failed: no build")]


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        ({}, ["held"]),
        ({"waiting": True}, ["still-waiting"]),
        ({"reason_shown": False}, ["reason-hidden"]),
        ({"waiting": True, "reason_shown": False}, ["still-waiting", "reason-hidden"]),
        ({"reason": "", "reason_shown": False}, ["held"]),
        ({"failed": False, "waiting": True}, ["listed"]),
    ],
)
def test_failure_visible(seen, expected):
    good = {"failed": True, "reason": "No entities", "reason_shown": True, "waiting": False}
    act = saw(WatchFailure(phase="prepare"), **good | seen)
    assert outcomes(ui.failure_visible(history(act))) == expected


@pytest.mark.parametrize(
    ("text", "reason", "shown"),
    [
        ("Failed: NO ENTITIES were found in th…", "No entities were found in the graph", True),
        ("✗ 准备失败: 没有找到实体", "没有找到实体。", True),
        (f"Ключ неверен ({ERROR_WORD})", "Error code: 401", True),
        ("Request failed with status code 500", "Error code: 401", False),
        ("Error", "", False),
    ],
)
def test_a_reason_is_recognised_in_any_language(text, reason, shown):
    assert gives_reason(text, reason) is shown


@pytest.mark.parametrize(
    ("halted_by", "calls_after", "expected"),
    [(["停止", "确定"], 0, "held"), (None, 6, "no-control"), (None, 0, "unsure")],
)
def test_stop_reachable(halted_by, calls_after, expected):
    act = saw(FindStop(), tried=9, halted_by=halted_by, calls_after=calls_after)
    assert outcomes(ui.stop_reachable(history(act))) == [expected]


def start(rounds, presses, *, minutes=60, tried=1, **fields):
    config = {"data": {"time_config": {"minutes_per_round": minutes}}}
    prepare = Act(step=Prepare(), exchanges=[Exchange(route=routes.CONFIG, body=config)])
    commitment = rounds and {"total_rounds": rounds}
    act = saw(FindStart(), tried=tried, presses=presses, commitment=commitment)
    return history(prepare, act, **fields)


@pytest.mark.parametrize(
    ("started", "expected"),
    [
        (start(2160, ["Start"]), "unasked"),
        (start(2160, [], tried=0), "unasked"),
        (start(336, ["Start"]), "unasked"),
        (start(336, ["Start"], minutes=30), "held"),
        (start(168, ["Start"]), "held"),
        (start(2160, ["Start"], limits=Limits(hours=(1, 2160))), "held"),
        (start(2160, ["Start", "Yes"]), "held"),
        (start(None, None), "held"),
        (start(None, None, tried=0), "unsure"),
        (start(2160, ["Start"], minutes=None), "unsure"),
    ],
)
def test_commitment_confirmed(started, expected):
    assert outcomes(ui.commitment_confirmed(started)) == [expected]


@pytest.mark.parametrize(
    ("before", "after", "seen", "expected"),
    [
        ({}, {}, {}, "held"),
        ({}, {"starts": ["later"], "runners": [8], "status": "failed"}, {}, "restarts-run"),
        ({"status": "completed"}, {"runners": [7, 8]}, {}, "restarts-run"),
        ({}, {"status": "stopped"}, {}, "ends-run"),
        ({}, {"runners": []}, {}, "ends-run"),
        ({"runners": []}, {"runners": []}, {}, "held"),
        ({}, {"status": "completed"}, {"writes": []}, "unsure"),
        ({}, {"status": "completed"}, {}, "unsure"),
        ({}, {"status": "completed", "runners": []}, {}, "ends-run"),
        ({"report": "completed"}, {"report": "generating"}, {}, "loses-report"),
        ({}, {}, {"stages": ["agent", "profile"]}, "repeats-work"),
        ({"status": "failed"}, {}, {}, "unsure"),
    ],
)
def test_viewing_is_harmless(before, after, seen, expected):
    state = {"status": "running", "starts": ["noon"], "runners": [7], "report": None}
    seen = {"writes": [routes.START], "stages": ["agent"]} | seen
    act = saw(Visit(page="run"), before=state | before, after=state | after, **seen)
    assert outcomes(ui.viewing_is_harmless(history(act))) == [expected]


@pytest.mark.parametrize(
    ("shown", "markup_ran", "expected"),
    [(True, None, "held"), (True, "<img>", "markup-runs"), (False, None, "unsure")],
)
def test_text_stays_text(shown, markup_ran, expected):
    act = saw(Read(passage="feed"), shown=shown, markup_ran=markup_ran)
    assert outcomes(ui.text_stays_text(history(act))) == [expected]
    assert ui.text_stays_text(history(act, prose="plain words")) == []


def test_fixing_a_blank_chat_adds_no_place_where_markup_runs():
    agent = saw(Ask(whom="agent"), offered=True, shown=True, markup_ran="<img>")
    blank = saw(Ask(whom="report"), offered=True, shown=False, markup_ran=None)
    fixed = saw(Ask(whom="report"), offered=True, shown=True, markup_ran="<img>")
    for report in (blank, fixed):
        [broken] = ui.text_stays_text(history(report, agent))
        assert (broken.cause, broken.place) == ("markup-runs", "chat")


@pytest.mark.parametrize(
    ("offered", "shown", "expected"),
    [(True, True, ["held"]), (True, False, ["answer-missing"]), (False, False, ["listed"])],
)
def test_chat_renders(offered, shown, expected):
    act = saw(Ask(whom="report"), offered=offered, shown=shown, errors=["x is not a function"])
    assert outcomes(ui.chat_renders(history(act))) == expected


def killed(status_before):
    return [
        Act(step=OpenRun(), began=2, ended=120),
        saw(KillRunner(), status_before=status_before),
        saw(WatchFailure(phase="run"), failed=False),
    ]


UNANSWERED = Act(step=Ask(whom="agent"), outcome="failed", detail="no answer. Fix that first.")
UNSTARTED = [Act(step=Start(), outcome="failed", detail="400"), saw(Visit(page="run"))]


@pytest.mark.parametrize(
    ("contract", "acts", "cause", "remedy"),
    [
        (ui.failure_visible, killed("completed"), "had taken 118 s", "Check the run.* verdicts"),
        (ui.failure_visible, killed("running"), "never reported", "Fix failure.runner-death"),
        (ui.viewing_is_harmless, UNSTARTED, "start failed: 400", "Fix that first"),
        (ui.text_stays_text, [UNANSWERED], "no answer", "Fix that first"),
        (ui.text_stays_text, [saw(Ask(whom="survey"))], "shows no answer", "Fix ui.chat-renders"),
        (ui.matches_api, [UNANSWERED], "no answer", "Fix that first"),
        (ui.matches_api, [saw(StartCapped(), cap=15)], "no control", "browser.locators.start"),
        (ui.matches_api, [saw(Read(passage="feed"))], "a second round", "timing.notice"),
    ],
)
def test_an_inconclusive_finding_gives_its_cause_and_remedy(contract, acts, cause, remedy):
    [unsure] = contract(history(*acts))
    assert cause in unsure.reason
    assert remedy in unsure.reason


@pytest.mark.parametrize("phase", PHASES)
def test_every_phase_is_made_to_fail(phase):
    watch = WatchFailure(phase=phase)
    assert find(failures(phase), lambda each: each.steps[-1] == watch).has(OpenBrowser)


@pytest.mark.parametrize(
    ("step", "times", "expected"),
    [
        (WatchFailure(phase="upload"), 1, ["held"]),
        (WatchFailure(phase="upload"), 3, ["sent-again"]),
        (WatchFailure(phase="run"), 0, []),
        (FailWrite(write="chat"), 1, ["held"]),
        (FailWrite(write="chat"), 2, ["sent-again"]),
        (FailWrite(write="chat"), 0, ["listed"]),
    ],
)
def test_one_write(step, times, expected):
    assert outcomes(ui.one_write(history(saw(step, times_sent=times)))) == expected


def test_every_write_is_made_to_fail():
    steps = (*find(failed_writes(), bool).steps, *finished_run("").steps)
    assert {step.write for step in steps if isinstance(step, FailWrite)} == set(get_args(Write))


def test_markup_shrinks_to_one_plain_tag():
    assert find(markup_texts(), lambda text: MARKUP_CALL in text) == PLAIN_MARKUP


@given(rarer_failures() | markup_texts().map(finished_run) | markup_texts().map(live_run))
def test_scenarios_survive_a_replay_file(scenario):
    assert Scenario.model_validate_json(scenario.key()) == scenario


def test_the_contracts_load_without_playwright():
    code = "import sys; sys.modules['playwright'] = None; import contracts.ui, strategies.ui"
    subprocess.run([sys.executable, "-c", code], cwd=suite.ROOT, check=True)
