"""A run is green only if it checked what the baseline's did, and an honest fix never fails it."""

import json
import subprocess
from pathlib import Path

import pytest
from command import BRISK, make_checkout
from command import command as run_command
from sample_reports import command, report_of, result, save, violation

from mirofish_contracts.core.contract import CONTRACTS, SWITCHED_OFF
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Fault, Script
from mirofish_contracts.core.steps import Build, KillRunner, Upload
from mirofish_contracts.engine.judge import judge
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.baseline import load_baseline

FILE = Path("mirofish-baseline.json")
PAGE, OTHER = "ui.text-stays-text", {"stop.halts": result()}
LOST, FAILS = "provider.works-with/answers-lost", "provider.works-with/cannot-finish"
RACE = ("stop.any-sequence/two-runners", "after concurrent calls")
ROUTE = "POST /api/report/chat"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_contracts()


def gated(base, head):
    """The later report, on which a baseline and `compare` must agree."""
    command("baseline", save(base, Path("base")))
    status = command("compare", "base", save(head, Path("head")))
    load_baseline(FILE).apply(head)
    assert head.exit_status() == status
    return head


def skipped(*reasons, **fields):
    return result(checked=[], properties_run=[], skips=list(reasons), **fields)


def having(*violations, checked=()):
    name = (violations[0].id if violations else checked[0]).partition("/")[0]
    return report_of({name: result(*violations, checked=checked[1:])})


def entries():
    return json.loads(FILE.read_text())["violations"]


@pytest.mark.parametrize(
    ("now", "status", "words"),
    [
        ({PAGE: skipped("There is no Chromium", properties_left=["pages"])}, 2, "no Chromium"),
        ({PAGE: skipped()}, 2, "none of its properties"),
        ({PAGE: result(checked=["feed"])}, 2, f"{PAGE} at chat"),
        ({PAGE: skipped(properties_left=["in another shard"])}, 0, ""),
        ({PAGE: skipped(f"{SWITCHED_OFF}: we have no UI")}, 0, ""),
        ({PAGE: result(checked=["chat", "feed", "survey"])}, 0, ""),
    ],
)
def test_what_was_checked_before_must_be_checked_again(now, status, words):
    base = report_of(OTHER | {PAGE: result(checked=["chat", "feed"])})
    head = gated(base, report_of(OTHER | now))
    assert head.exit_status() == status
    assert words in "".join(head.gate.lost_checks)


def test_a_fork_s_own_contract_must_still_be_loaded_until_that_is_accepted():
    head = gated(report_of(OTHER | {"fork.own": result()}), report_of(OTHER))
    assert (head.exit_status(), "no longer loaded" in head.gate.lost_checks[0]) == (2, True)
    assert head.flags == ["The settings no longer load fork.own."]
    assert gated(report_of(OTHER), report_of(OTHER)).exit_status() == 0


def test_a_contract_that_was_not_selected_or_runs_at_night_is_not_missed():
    night = {"failure.stall-ends": result(violation("failure.stall-ends/never-ends"))}
    base = report_of(OTHER | night | {PAGE: result()})
    head = report_of(OTHER | {"failure.stall-ends": skipped("nightly only")}, left_out=[PAGE])
    assert gated(base, head).exit_status() == 0


def test_recording_without_a_browser_forgets_no_contract():
    command("baseline", save(report_of(OTHER | {PAGE: result()}), Path("first")))
    without = report_of(OTHER | {PAGE: skipped("There is no Chromium")})
    command("baseline", save(without, Path("second")))
    load_baseline(FILE).apply(without)
    assert without.exit_status() == 2


def test_entries_show_what_was_checked_where_a_baseline_records_nothing_else():
    known = [{"id": f"{PAGE}/markup-runs"}, {"id": "api.no-internals/path", "place": ROUTE}]
    FILE.write_text(json.dumps({"format": 2, "violations": known}))
    head = serving("absent", {PAGE: skipped("There is no Chromium"), "api.no-internals": result()})
    load_baseline(FILE).apply(head)
    assert [each.partition(":")[0] for each in head.gate.lost_checks] == [PAGE]
    assert [each.partition(":")[0] for each in head.gate.regressions] == [ROUTE]


def serving(outcome, contracts=OTHER):
    return report_of(contracts, tables={"operations": {ROUTE: {"outcome": outcome}}})


@pytest.mark.parametrize(
    ("before", "now", "status"),
    [("succeeded", "absent", 1), ("never succeeded", "absent", 1), ("absent", "absent", 0)],
)
def test_a_route_that_is_gone_is_a_regression_until_it_is_accepted(before, now, status):
    assert gated(serving(before), serving(now)).exit_status() == status
    assert gated(serving(now), serving(now)).exit_status() == 0


@pytest.mark.parametrize(
    ("before", "now", "status"),
    [
        (violation(LOST, "a: build"), violation(FAILS, "a: build"), 0),
        (violation(FAILS, "a: build"), violation(LOST, "a: build"), 1),
        (violation(LOST, "a: build"), violation(FAILS, "a: build", "a: report"), 1),
    ],
    ids=["now reported", "now silent", "a success fails"],
)
def test_a_silent_failure_may_become_a_reported_one(before, now, status):
    assert gated(having(before), having(now)).exit_status() == status


@pytest.mark.parametrize("options", [(), ("--prune",)], ids=str)
def test_a_failure_that_is_now_reported_cannot_become_silent_again(options):
    head = gated(having(violation(LOST, "a")), having(violation(FAILS, "a")))
    assert (head.gate.improved, head.gate.fixed) == ([(LOST, "a")], [])
    command("baseline", "head", *options)
    assert entries() == [{"id": FAILS, "place": "a"}]


@pytest.mark.parametrize(
    "race", [violation(*RACE), violation("stop.halts/still-running", "a", hits=1, tries=4)]
)
def test_a_race_that_did_not_recur_is_neither_unchecked_nor_fixed(race):
    head = gated(having(race), having(checked=[race.id, race.place]))
    gate = head.gate
    assert (gate.not_recurred, gate.fixed, gate.not_checked) == ([(race.id, race.place)], [], [])
    assert head.exit_status() == 0
    command("baseline", "head", "--prune")
    assert len(entries()) == 1


def test_a_missing_browser_is_not_green(tmp_path):
    FILE.write_text(
        json.dumps({"format": 3, "measured": {"checked": {PAGE: []}}, "violations": []})
    )
    selected = (f"--contract={PAGE}", "--contract=failure.empty-input", f"--baseline={FILE}")
    run = run_command(tmp_path, "run", *selected, settings='[browser]\nchromium = "missing"')
    assert run.status == 2
    assert "Not checked:\n  ui." in run.output


@pytest.mark.parametrize("committed", [True, False])
def test_deleting_the_settings_is_flagged_and_not_green(committed, tmp_path):
    def git(*words):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        subprocess.run(["git", *identity, *words], check=True, capture_output=True)

    Path("mirofish-contracts.toml").write_text('extensions = ["own.py"]')
    for words in (("init",), ("add", "."), ("commit", "-m", "base"), ("rm", "mirofish*")):
        git(*words)
    if committed:
        git("commit", "-m", "change")
    options = ["--diff-base=HEAD^"] if committed else []
    run = run_command(tmp_path, "run", "--contract=failure.empty-input", *options)
    assert (run.status, run.report["flags"]) == (2, ["The change deletes mirofish-contracts.toml."])


def test_replay_says_which_places_remain(tmp_path):
    source = make_checkout(tmp_path / "fork") / "backend/reference"
    broken = ("--stack=fork", "--stack-env=REFERENCE_DEFECTS=accepts-empty-input")
    run_command(tmp_path, "run", "--contract=failure.empty-input", *broken, settings=BRISK)
    documents = source / "documents.py"
    documents.write_text(documents.read_text().replace('active("accepts-empty-input")', "False"))
    replay = run_command(tmp_path, "replay", *Path("reports/replays").iterdir(), *broken)
    assert replay.status == 1
    assert replay.output.count("still failing at ") == 1
    assert "still failing at a whitespace request: " in replay.output
    assert "fixed at a 0-byte file: " in replay.output


@pytest.mark.parametrize(
    ("before", "now", "status"), [("failed", "done", 1), ("done", "failed", 0)], ids=str
)
def test_a_loss_under_one_id_may_become_reported_but_not_silent(before, now, status):
    def report(outcome):
        fault = Fault(kind="think", stage="ontology")
        history = History(
            scenario=Scenario(script=Script(faults=(fault,))),
            acts=[Act(step=Upload(), outcome=outcome)],
            calls=[Call(stage="ontology", fault="think")],
        )
        [found] = judged(history, "failure.wrapped-reply").violations.values()
        return having(found)

    assert gated(report(before), report(now)).exit_status() == status


def judged(history, name):
    return judge(history, [CONTRACTS[name]], {name}, lambda *_: False, origin="fixed")


@pytest.mark.parametrize("name", ["failure.runner-death", "stop.halts"])
def test_an_inconclusive_verdict_gives_its_cause_and_remedy(name):
    steps = (Build(), KillRunner())
    late = Act(step=steps[0], outcome="timeout", detail="the job had not ended")
    found = judged(History(scenario=Scenario(steps=steps), acts=[late]), name)
    verdict = found.evidence.contracts[name]
    verdict.properties_run = ["test_it"]
    verdict.settle()
    assert verdict.verdict == "inconclusive"
    assert "build timed out: the job had not ended. " in verdict.reason
    assert "raise timing.job" in verdict.reason
