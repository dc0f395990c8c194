"""Every contract holds on the reference stack, and catches a defect of it."""

import os
from contextlib import closing

import pytest
from command import BRISK, command, has_browser

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import Canaries, Script
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, Report, Watch
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.replay_file import Replay
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.locate.locator import Locator
from mirofish_contracts.tools.locate.sources import sources_of
from reference.catalogue import DEFECTS
from reference.llm import TIMEOUT_SECONDS
from strategies.rounds import horizon
from strategies.stop import CONCURRENT_STARTS, START, checked, sequence

CONTRACTS = suite.load_contracts()
STALL = "failure.stall-ends"
# The stall has its own test here, and the range has one among the commands.
APART = (STALL, "rounds.within-range")
RACE, DOUBLE_START = "start-race", "double-start-spawns-runner"
# Only the state machine's scenarios show these. The other runs leave it out, to save time.
OF_THE_MACHINE = ("jobs-outlive-project", "second-report-runs", "history-links-oldest-report")
# These lie in different code, and can share a run. EACH_DEFECT_ALONE=1 runs them apart.
TOGETHER = [
    ("ui-raw-html", "ui-no-stop-button", "ui-endless-spinner"),
    ("ui-blank-chat", "ui-restart-on-load", "ui-retries-writes"),
    ("ui-unconfirmed-commitment", "ui-loses-round-cap"),
    ("twitter-lacks-persona", "logs-only-posts", "last-answer-for-all", "drops-last-section"),
    ("swaps-edge-ends", "agent-zero-is-everyone", "ignores-active-hours", "strips-action-lines"),
    (
        "crashes-on-bad-body",
        "chat-response-is-object",
        "unknown-run-is-idle",
        "leaks-traceback",
        "accepts-invalid-input",
    ),
    ("stop-becomes-failed", "graph-memory-ignored", "assumes-utf8", "accepts-empty-input"),
    ("restart-orphans-runner", "duplicate-edges", "publishes-tool-calls", "keeps-inline-data"),
    (
        "forgets-runner-after-crash",
        "chat-ignores-report",
        "drops-agents-silently",
        "unescaped-search",
    ),
    ("misses-runner-death", "failed-task-says-completed", "report-blind-to-source"),
    ("forgets-interrupted-jobs", "endless-chunks", "gives-up-on-limits", "silent-idle-run"),
    ("unbounded-memory", "ignores-context-overflow"),
    ("keeps-last-file", "entities-of-every-graph"),
    ("single-platform-round-stuck", "close-leaves-runner", "cuts-names"),
    (
        "stop-waits-for-provider",
        "stopped-cannot-restart",
        "guesses-encoding",
        "reads-binary-as-text",
    ),
    ("insists-on-json-mode", "never-shortens"),
    ("cuts-memory-mid-turn", "crashes-on-empty-input", "takes-last-fence"),
    (
        "drops-second-tool-call",
        "gives-up-on-cut-reply",
        "unenforced-agent-limits",
        "publishes-reasoning",
    ),
    ("shutdown-leaves-runners", "falls-back-on-default-types"),
    ("ignores-max-rounds", "searches-every-graph", "trusts-replies"),
    ("overbooks-agents", "no-unwrapping", "unbounded-population"),
    OF_THE_MACHINE,
]
if os.environ.get("EACH_DEFECT_ALONE"):
    TOGETHER = []
RUNS = TOGETHER + [
    pytest.param((name,), marks=[pytest.mark.slow] if name == DOUBLE_START else [])
    for name, defect in DEFECTS.items()
    if defect.contract not in APART and not any(name in each for each in (*TOGETHER, [RACE]))
]


def test_every_contract_has_a_defect():
    assert {each.contract for each in DEFECTS.values()} == set(CONTRACTS)


def test_the_gate_holds_on_the_reference_stack(tmp_path):
    run = command(tmp_path, "run", "-n2")
    skipped = {STALL} | {each for each in CONTRACTS if each.startswith("ui.") and not has_browser()}
    assert run.verdicts == {each: "skipped" if each in skipped else "held" for each in CONTRACTS}
    assert run.status == 0, run.output
    assert run.report["unrecognised_calls"] == run.report["refused_outbound"] == []


@pytest.mark.parametrize("names", RUNS, ids="+".join)
def test_the_gate_catches(names, tmp_path):
    ids = [DEFECTS[name].contract for name in names]
    if ids[0].startswith("ui.") and not has_browser():
        pytest.skip("there is no Chromium on PATH")
    options = [*(f"--defect={each}" for each in names), *(f"--contract={each}" for each in ids)]
    if names[0] in OF_THE_MACHINE:
        options += ["--no-pinned", "-k=test_jobs"]
    elif names != (DOUBLE_START,):
        options += ["-k=not test_scenarios"]
    run = command(tmp_path, "run", *options, settings=BRISK)
    assert (run.status, run.verdicts) == (1, dict.fromkeys(ids, "violated")), run.output
    for each in ids:
        for line in (e for found in run.violations(each).values() for e in found["locations"]):
            assert each.startswith("ui.") or not line["file"].startswith("reference/page/"), line


def test_a_lost_canary_is_followed_to_its_last_function():
    settings = Settings(defects=("drops-last-section",))
    locator = Locator(Change(sources_of(settings), None))
    scenario = Scenario(script=Script(canaries=Canaries()), steps=(*PREPARED, Report()))
    with closing(Executor(settings, tracing=Tracing(), locator=locator)) as executor:
        with executor.session(scenario, follow={"zqtext2x0z", "zqnowhere0z"}) as session:
            history = session.history
        assert locator.last_holder(history, "zqtext2x0z", 3).file == "reference/report.py"
        assert locator.last_holder(history, "zqnowhere0z", 3) is None


def test_a_second_start_is_caught(tmp_path):
    """One of the generated sequences, without the others beside it."""
    found = "stop.any-sequence/two-runners"
    file = Replay(stack="reference", violation=found, scenario=checked(START, START)).save_in(
        tmp_path
    )
    run = command(tmp_path, "replay", file, f"--defect={DOUBLE_START}", settings=BRISK)
    assert run.output.startswith(f"still failing: {found}"), run.output


def test_a_replay_counts_the_rounds_behind_a_clamped_display(tmp_path):
    file = Replay(
        stack="reference",
        violation="rounds.within-range/hours-above-range",
        scenario=horizon(14, "days"),
    ).save_in(tmp_path)
    run = command(tmp_path, "replay", file, "--defect=clamps-only-the-display", settings=BRISK)
    assert run.output.startswith("still failing"), run.output
    assert "the ledger has 14" in run.output


@pytest.mark.parametrize(
    ("defects", "patience", "expected"),
    [
        ((), Settings().timing.stall, "fixed"),
        (("--defect=no-provider-timeout",), TIMEOUT_SECONDS + 5, "still failing"),
    ],
)
def test_a_stalled_provider(defects, patience, expected, tmp_path):
    (tmp_path / "stall.json").write_text(
        '{"format": 2, "stack": "reference", "place": "upload",'
        ' "violation": "failure.stall-ends/never-ends",'
        ' "scenario": {"steps": [{"do": "upload"}],'
        ' "script": {"faults": [{"kind": "stall", "stage": "ontology", "count": 1}]}}}'
    )
    run = command(tmp_path, "replay", "stall.json", *defects, settings=f"timing.stall = {patience}")
    assert run.output.startswith(expected), run.output


@pytest.mark.parametrize(
    ("defects", "expected"), [((), "fixed"), ((f"--defect={RACE}",), "still failing")]
)
def test_a_race_is_lost_every_time_unless_it_is_locked(defects, expected, tmp_path):
    race = Replay(
        stack="reference",
        violation="stop.any-sequence/two-runners",
        place="after concurrent calls",
        scenario=sequence(CONCURRENT_STARTS, Watch()),
    )
    files = [race.save_in(tmp_path / name) for name in "abc"]
    run = command(tmp_path, "replay", *files, *defects, settings=BRISK)
    assert run.output.count(f"{expected}: {race.violation}") == len(files), run.output
