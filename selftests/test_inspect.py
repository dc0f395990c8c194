import json
import os
import shutil
import tracemalloc
from pathlib import Path

import histories
import pytest
from sample_reports import command

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.settings import Limits, Settings
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting.folder import ReportFolder
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.tools.past_runs.folder import Folder
from mirofish_contracts.tools.past_runs.histories import run_history
from mirofish_contracts.tools.past_runs.inspector import inspect_folder

AUDIT = Path(os.environ.get("MIROFISH_AUDIT", Path(__file__).parents[2] / "shared/audit"))
REFUSED = "Traceback (most recent call last):\nopenai.AuthenticationError: Error code: 401\n"
TOO_LONG = "openai.BadRequestError: Error code: 400 - maximum context length is 8000 tokens.\n"
STOPPED_EARLY = {"state": {"status": "paused"}, "ran": 10}
CAPPED = {"hours": 2160, "total": 30}


@pytest.fixture(autouse=True)
def away_from_any_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def uploads(tmp_path):
    return tmp_path / "мои uploads"


def store_run(
    uploads, name="sim_1", *, hours=48, minutes=60, total=None, ran=None, log="", **edits
):
    """A run of two agents that keeps every contract, but for the changes asked for."""
    total = hours * 60 // minutes if total is None else total
    ran = total if ran is None else ran
    rows = [{"event_type": "simulation_start"}]
    for at in range(1, ran + 1):
        rows += [
            {"round": at, "action_type": "LIKE_POST"},
            {"round": at, "event_type": "round_end"},
        ]
    progress = {
        "runner_status": "completed",
        "current_round": ran,
        "total_rounds": total,
        "simulated_hours": ran * minutes // 60,
        "total_actions_count": ran,
        "error": None,
    }
    clock = {"total_simulation_hours": hours, "minutes_per_round": minutes}
    state = {"status": "completed", "entities_count": 2} | edits.get("state", {})
    files = {
        "state.json": json.dumps(state),
        "run_state.json": json.dumps(progress | edits.get("progress", {})),
        "simulation_config.json": json.dumps({"time_config": clock, "agent_configs": [{}, {}]}),
        "reddit_profiles.json": "[{}, {}]",
        "twitter_profiles.csv": 'id,bio\r\n0,"two\nlines"\r\n1,b\r\n',
        "reddit/actions.jsonl": "".join(f"{json.dumps(row)}\n" for row in rows),
        "simulation.log": f"started\n{log}",
    }
    folder = uploads / "simulations" / name
    (folder / "reddit").mkdir(parents=True)
    for file, text in files.items():
        (folder / file).write_text(text)
    return folder


def store_report(uploads, text, **meta):
    folder = uploads / "reports/report_1"
    folder.mkdir(parents=True)
    (folder / "meta.json").write_text(json.dumps({"status": "completed"} | meta))
    (folder / "full_report.md").write_text(text, encoding="utf-8")


def inspect(folder, **settings):
    load_contracts()
    with ReportFolder(Path("reports")).claimed() as reports:
        return inspect_folder(folder, Settings(**settings), reports)[1]


def violations(report):
    return {each.id: each for result in report.contracts.values() for each in result.violations}


def failed(error, **state):
    return {"progress": {"runner_status": "failed", "error": error}, "state": state}


BROKEN = {
    "failure.task-status/no-reason": failed(None, status="failed"),
    "failure.task-status/views-disagree": failed("died", status="running"),
    "failure.provider-outage/degraded-run-completed": {"log": REFUSED * 6},
    "rounds.within-range/hours-above-range": {"hours": 169},
    "rounds.within-range/hours-below-range": {"hours": 23},
    "rounds.within-range/minutes-outside-range": {"minutes": 20},
    "rounds.cap-honoured/cap-exceeded": CAPPED | {"ran": 31},
    "agents.count-conserved/counts-differ": {"state": {"entities_count": 3}},
    "stop.stays-stopped/relabelled": failed("exit code -9", status="paused"),
    "capacity.context-bounded/window-exceeded": {"log": TOO_LONG, **failed("big", status="failed")},
    "run.progress-truthful/status-stale": {"state": {"status": "running"}},
    "run.progress-truthful/hours-wrong": {"progress": {"simulated_hours": 0}},
    "run.progress-truthful/round-wrong": {"progress": {"current_round": 0}},
    "run.progress-truthful/completed-early": {"ran": 10},
    "run.progress-truthful/actions-wrong": {"progress": {"total_actions_count": 7}},
}
KEPT = [
    ("failure.task-status", failed("died", status="failed")),
    ("failure.provider-outage", {"log": REFUSED * 5}),
    ("failure.provider-outage", {"log": REFUSED * 99, "progress": {"warnings": ["99 failed"]}}),
    ("failure.provider-outage", {"log": f"a post about {REFUSED.splitlines()[1]}\n" * 99}),
    ("rounds.within-range", {"hours": 168, "minutes": 30}),
    ("rounds.within-range", {"total": 3}),
    ("rounds.within-range", CAPPED),
    ("rounds.cap-honoured", CAPPED),
    ("agents.count-conserved", {"state": {"entities_count": 3, "entities_dropped": 1}}),
    ("stop.stays-stopped", STOPPED_EARLY | {"progress": {"runner_status": "stopped"}}),
    ("capacity.context-bounded", {}),
    ("run.progress-truthful", {"progress": {"simulated_hours": 47}}),
]


@pytest.mark.parametrize("violation_id", BROKEN)
def test_each_defect_gives_its_violation_and_no_other(uploads, violation_id):
    store_run(uploads, "sim_bad", **BROKEN[violation_id])
    store_run(uploads, "sim_good")
    found = violations(inspect(uploads))
    assert list(found) == [violation_id]
    assert list(found[violation_id].places) == ["simulations/sim_bad"]


@pytest.mark.parametrize(("contract_id", "changes"), KEPT)
def test_a_correct_run_holds(uploads, contract_id, changes):
    store_run(uploads, **changes)
    report = inspect(uploads)
    assert (report.contracts[contract_id].verdict, report.exit_status()) == ("held", 0)


@pytest.mark.parametrize(
    ("changes", "verdict"), [({}, "violated"), (failed("too long", status="failed"), "held")]
)
def test_an_overflow_must_end_as_a_named_failure(uploads, changes, verdict):
    store_run(uploads, log=TOO_LONG, **changes)
    assert inspect(uploads).contracts["capacity.commitment-feasible"].verdict == verdict


@pytest.mark.parametrize(
    ("text", "status", "verdict"),
    [
        ("# Report\n\nThe final answer is a tool call away.", "completed", "held"),
        ('# Report\n\n<tool_call>\n{"name": "search"}\n</tool_call>', "completed", "violated"),
        ("<tool_result>invented</tool_result>", "completed", "violated"),
        ("<tool_call>", "generating", "skipped"),
    ],
)
def test_a_published_report_holds_no_protocol(uploads, text, status, verdict):
    store_report(uploads, text, status=status)
    assert inspect(uploads).contracts["report.no-markup"].verdict == verdict


def test_what_files_cannot_decide_is_skipped(uploads):
    store_run(uploads, ran=5, progress={"runner_status": "running"}, state={"status": "running"})
    report = inspect(uploads)
    judged = {name for name, each in report.contracts.items() if each.verdict != "skipped"}
    assert judged == {"rounds.within-range", "agents.count-conserved"}
    assert report.contracts["stop.halts"].reason == "stored files cannot decide it"


def test_the_settings_give_the_range_and_disable_contracts(uploads):
    store_run(uploads, hours=336, state={"status": "running"})
    off = {"run.*": "we know"}
    report = inspect(uploads, limits=Limits(hours=(24, 720)), disabled=off)
    assert report.exit_status() == 0
    assert report.contracts["run.progress-truthful"].reason.endswith("we know")


@pytest.mark.parametrize(
    "damage", [b'{"round": 1, "cut', b"\xff\xfe\xfd", b'"7', b"[" * 99_999, None]
)
@pytest.mark.parametrize(
    "name", ["state.json", "run_state.json", "simulation_config.json", "reddit/actions.jsonl"]
)
def test_a_damaged_file_is_named_and_the_rest_is_judged(uploads, name, damage):
    file = store_run(uploads, "sim_1", log=TOO_LONG) / name
    store_run(uploads, "sim_2", hours=200)
    file.unlink()
    os.mkfifo(file) if damage is None else file.write_bytes(damage)
    report = inspect(uploads)
    (error,) = report.errors
    assert str(file) in error
    assert violations(report).keys() - {"capacity.commitment-feasible/overflow-completed"} == {
        "capacity.context-bounded/window-exceeded",
        "rounds.within-range/hours-above-range",
    }


def test_a_damaged_file_alone_exits_2(uploads):
    (store_run(uploads) / "twitter_profiles.csv").write_text('id,bio\n0,"cut')
    assert command("inspect", uploads) == 2
    assert (
        load_report(Path("reports/report.json")).contracts["rounds.within-range"].verdict == "held"
    )


@pytest.mark.parametrize("odd", [None, "72", "soon", [], {"a": 1}, True, 0, -1, 1e308, 10**400])
def test_no_field_type_crashes_it(uploads, odd):
    fields = ("runner_status", "current_round", "total_rounds", "simulated_hours", "error")
    for field in fields:
        store_run(uploads, f"sim_{field}", progress={field: odd}, state={"entities_count": odd})
    for field in ("total_simulation_hours", "minutes_per_round"):
        clock = {"total_simulation_hours": 48, "minutes_per_round": 60, field: odd}
        config = store_run(uploads, f"sim_{field}") / "simulation_config.json"
        config.write_text(json.dumps({"time_config": clock, "agent_configs": odd}))
    command("inspect", uploads)
    assert len(load_report(Path("reports/report.json")).tables["runs"]) == 7


def test_runs_are_found_at_any_depth_and_once(uploads, tmp_path):
    run = store_run(uploads / "backend/uploads")
    store_run(tmp_path / "other disk")
    store_run(uploads / ".venv")
    (uploads / "moved").symlink_to(tmp_path / "other disk")
    (uploads / "again").symlink_to(uploads / "backend")
    (uploads / "loop").symlink_to(tmp_path)
    (uploads / "backend/state.json").write_text("another program's")
    assert list(inspect(uploads).tables["runs"]) == [
        "backend/uploads/simulations/sim_1",
        "moved/simulations/sim_1",
    ]
    assert list(inspect(run).tables["runs"]) == ["sim_1"]


def test_the_folder_is_only_read(uploads, monkeypatch):
    def snapshot():
        return {path: path.stat().st_mtime_ns for path in [uploads, *uploads.rglob("*")]}

    store_run(uploads, hours=200)
    before = snapshot()
    assert command("inspect", uploads, "--report-dir", "out") == 1
    monkeypatch.chdir(uploads)
    with pytest.raises(InputError, match="--report-dir"):
        command("inspect", ".")
    assert snapshot() == before


def test_a_folder_with_no_run_is_refused(uploads):
    with pytest.raises(InputError, match="not a folder"):
        inspect(uploads)
    uploads.mkdir()
    with pytest.raises(InputError, match="no stored simulation"):
        inspect(uploads)


def test_memory_use_does_not_grow_with_the_folder(tmp_path):
    def peak(name, runs, errors):
        for index in range(runs):
            store_run(tmp_path / name, f"sim_{index}", log=(REFUSED + "x" * 999 + "\n") * errors)
        tracemalloc.start()
        try:
            assert len(inspect(tmp_path / name).tables["runs"]) == runs
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    load_contracts()
    small = peak("small", 2, 200)
    assert peak("longer logs", 2, 2000) < small + 100_000
    assert peak("more runs", 20, 200) < small + 100_000


@pytest.mark.skipif(
    not (AUDIT / "report-with-tool-calls.md").is_file(),
    reason="set MIROFISH_AUDIT to the MIRROR audit's runs, as docs/inspect.md says",
)
def test_the_audits_runs(uploads):
    shutil.copytree(AUDIT / "runs", uploads, copy_function=shutil.copyfile)
    store_report(uploads / "published", (AUDIT / "report-with-tool-calls.md").read_text("utf-8"))
    report = inspect(uploads)
    found = violations(report)
    assert {
        name: [place.split("/")[0] for place in each.places] for name, each in found.items()
    } == {
        "rounds.within-range/hours-above-range": ["14-days", "90-days"],
        "failure.provider-outage/degraded-run-completed": ["14-days"],
        "capacity.context-bounded/window-exceeded": ["14-days", "90-days"],
        "capacity.commitment-feasible/overflow-completed": ["14-days"],
        "stop.stays-stopped/relabelled": ["90-days"],
        "run.progress-truthful/status-stale": ["14-days", "no-horizon"],
        "run.progress-truthful/hours-wrong": ["14-days", "90-days", "no-horizon"],
        "report.no-markup/tool-protocol": ["published"],
    }
    assert "102 provider errors" in found["failure.provider-outage/degraded-run-completed"].message
    assert not report.errors
    assert inspect(uploads / "no-horizon").contracts["rounds.within-range"].verdict == "held"
    assert inspect(uploads / "lorem").contracts["failure.task-status"].verdict == "held"


def test_a_stopped_run_labelled_completed_is_violated(uploads):
    store_run(uploads, **STOPPED_EARLY)
    assert list(violations(inspect(uploads))) == ["stop.stays-stopped/relabelled"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("prefix", ["", "2026-07-16T10:26:59.1Z ", "[10:26:59] ", "backend-1  | "])
def test_a_log_reads_the_same_however_it_was_saved(uploads, encoding, prefix):
    log = store_run(uploads, log=REFUSED * 6) / "simulation.log"
    lines = [f"{prefix}{line}\r\n" for line in log.read_text().splitlines()]
    log.write_bytes("".join(lines).encode(encoding))
    assert inspect(uploads).tables["runs"]["simulations/sim_1"]["provider_errors"] == 6


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b" \n",
        b"version https://git-lfs.github.com/spec/v1\nsize 9\n",
        b"\x1f\x8b\x08\x00",
        None,
    ],
)
def test_an_unreadable_log_is_inconclusive(uploads, content):
    store_run(uploads, "sim_good")
    log = store_run(uploads) / "simulation.log"
    log.unlink() if content is None else log.write_bytes(content)
    report = inspect(uploads)
    for name in ("failure.provider-outage", "capacity.context-bounded"):
        assert report.contracts[name].verdict == "inconclusive"
        assert str(log) in report.contracts[name].reason


def test_a_missing_platform_is_damage_and_no_violation(uploads):
    store_run(uploads, progress={"twitter_actions_count": 9, "total_actions_count": 57})
    report = inspect(uploads)
    assert (violations(report), report.exit_status()) == ({}, 2)
    assert "twitter/actions.jsonl" in report.errors[0]


def test_names_in_another_case_are_read(uploads):
    folder = store_run(uploads, hours=200)
    (folder / "run_state.json").rename(folder / "Run_State.json")
    (folder / "reddit").rename(folder / "Reddit")
    report = inspect(uploads)
    assert (list(violations(report)), report.errors) == (
        ["rounds.within-range/hours-above-range"],
        [],
    )


@pytest.mark.parametrize(
    ("notice", "beside", "verdict"),
    [
        ("Thanks!", None, "inconclusive"),
        ("Thanks!", "Thanks!", "violated"),
        ("Thanks!", "", "inconclusive"),
        ("Model calls failed", "Model calls failed", "violated"),
        ("Model calls failed", "", "held"),
    ],
)
def test_a_notice_counts_only_if_a_healthy_run_lacks_it(uploads, notice, beside, verdict):
    store_run(uploads, log=REFUSED * 99, progress={"notice": notice})
    if beside is not None:
        store_run(uploads, "sim_good", progress={"notice": beside})
    assert inspect(uploads).contracts["failure.provider-outage"].verdict == verdict


def test_a_duration_does_not_count_as_reporting_an_outage(uploads):
    store_run(uploads, log=REFUSED * 99, progress={"duration_seconds": 99})
    assert inspect(uploads).contracts["failure.provider-outage"].verdict == "violated"


def store_idle_run(uploads, **progress):
    """72 rounds with an opening post, in which no agent acts."""
    folder = store_run(uploads, hours=72, progress={"total_actions_count": 1} | progress)
    rows = [{"round": 0, "action_type": "CREATE_POST"}]
    rows += [{"round": at, "event_type": "round_end"} for at in range(73)]
    log = folder / "reddit/actions.jsonl"
    log.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return log


def test_a_completed_run_with_no_action_is_violated(uploads):
    store_idle_run(uploads)
    report = inspect(uploads)
    assert (list(violations(report)), report.exit_status()) == (
        ["failure.empty-success/idle-run"],
        1,
    )
    assert "72 rounds" in violations(report)["failure.empty-success/idle-run"].message


@pytest.mark.parametrize(("at", "verdict"), [(72, "violated"), (0, "inconclusive")])
def test_without_logs_only_a_status_that_counts_shows_an_idle_run(uploads, at, verdict):
    store_idle_run(uploads, total_actions_count=0, current_round=at).unlink()
    assert inspect(uploads).contracts["failure.empty-success"].verdict == verdict


@pytest.mark.parametrize(
    ("progress", "beside", "verdict"),
    [
        ({"warning": "No agent acted"}, True, "held"),
        ({"warning": "No agent acted"}, False, "unsure"),
        ({"runner_status": "failed", "error": "No agent acted"}, False, "silent"),
        ({"runner_status": "stopped"}, False, "silent"),
    ],
)
def test_an_idle_run_that_says_so_is_no_violation(uploads, progress, beside, verdict):
    def read(folder):
        return run_history(Folder(folder, []), Settings())

    idle = read(store_idle_run(uploads, **progress).parents[1])
    if beside:
        idle.healthy = histories.healthy(*read(store_run(uploads, "sim_good")).acts)
    assert histories.verdict("failure.empty-success", idle) == verdict


def test_the_logs_show_rounds_beyond_a_clamped_total(uploads):
    store_run(uploads, hours=336, total=168, ran=336)
    assert "rounds.within-range/hours-above-range" in violations(inspect(uploads))


def test_judge_gives_the_same_report(uploads):
    store_run(uploads, hours=200, log=TOO_LONG)
    assert command("inspect", uploads) == command("judge", "reports", "--report-dir=again") == 1
    assert Path("again/report.json").read_text() == Path("reports/report.json").read_text()
