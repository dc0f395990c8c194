"""Causes, their order, and the one screen."""

from pathlib import Path

import pytest
from sample_reports import command, full_report, report_of, result, violation

from mirofish_contracts.core.results import Change, Gate, Location
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting import summary
from mirofish_contracts.reporting.causes import groups_of
from mirofish_contracts.reporting.gate import Occurrence, apply_gate
from mirofish_contracts.reporting.measured import Measured
from mirofish_contracts.reporting.screen import markdown_summary, terminal_lines
from mirofish_contracts.reporting.writers import write_reports
from mirofish_contracts.stack.start_failure import start_error


def report(*found, **fields):
    contracts, by_contract = load_contracts(), {}
    for each in found:
        by_contract.setdefault(each.id.partition("/")[0], []).append(each)
    results = {k: result(*own, behind=contracts[k].behind) for k, own in by_contract.items()}
    return report_of(results, **fields)


def gated(*found, known=()):
    made = report(*found)
    apply_gate(made, "b", {key: Occurrence(key[0].partition("/")[0]) for key in known}, Measured())
    return made


def played(name, scenario, *places, **fields):
    return violation(name, *places, input=scenario, scenario={"request": scenario}, **fields)


def edit(function):
    return [Location(file="a.py", line=len(function), function=function, kind="changed")]


def test_harm_and_ordinary_input_decide_the_order():
    names = [
        "ui.text-stays-text/markup-runs",
        "failure.provider-outage/plain-success",
        "ui.chat-renders/answer-missing",
        "stop.any-sequence/two-runners",
        "failure.empty-input/not-refused",
        "api.unknown-id/unknown-found",
    ]
    made = report(*map(violation, sorted(names)))
    assert [each.ids[0] for each in groups_of(made)] == names
    lines = terminal_lines(made, None)
    assert lines[lines.index("Conventions:") + 1].strip() == names[-1]


def test_one_edit_is_one_cause_under_its_first_place():
    made = gated(
        played("conserved.report/lost", "a", suspects=edit("save")),
        played("conserved.graph/lost", "b", suspects=edit("save")),
        played("effective.settings/ignored", "b"),
        played("stop.halts/still-running", "b", suspects=edit("stopping")),
    )
    made.gate.regressions, made.blamed = ["GET /a: gone"], {"GET /a: gone": edit("save")[0]}
    groups = {each.location.function: each for each in groups_of(made)}
    assert groups["stopping"].ids[0] == "stop.halts/still-running"
    assert (groups["save"].ids[0], groups["save"].losses) == (
        "conserved.graph/lost",
        ["GET /a: gone"],
    )
    assert len(groups) == 2


@pytest.mark.parametrize(
    "make",
    [report, lambda each: gated(each.model_copy(update={"suspects": edit("a") + edit("bc")}))],
)
def test_an_edit_that_merely_ran_is_not_blamed(make):
    assert (
        make(played("stop.halts/still-running", "a", suspects=edit("a"))).violations[0].locations
        == []
    )


def test_without_a_baseline_only_one_step_and_place_is_one_cause():
    made = report(
        played("stop.halts-after-crash/still-running", "a", step=5),
        played("stop.any-sequence/stop-leaves-runner", "a", "after a crash", step=5),
        played("conserved.actions/lost", "b", "posts", step=5),
        played("agreed.views/disagree", "b", "profiles", step=5),
    )
    assert sorted(len(each.ids) for each in groups_of(made)) == [1, 1, 2]


def test_what_a_cause_leaves_inconclusive_is_said_once_under_it():
    obstacle = "prepare skipped: the graph holds other projects' entities"
    made = gated(played("apart.projects/leak", "a", obstacle=obstacle))
    made.contracts |= {
        f"x.{n}": result(doubts=[f"Even this stops: {obstacle}."]) for n in range(36)
    }
    made.contracts["x.other"] = result(doubts=["it timed out"])
    text = "\n".join(terminal_lines(made, None))
    assert "with it: 36 contracts left inconclusive" in text
    assert (text.count("inconclusive"), "x.other: it timed out" in text) == (2, True)


def test_an_id_is_fixed_or_partly_fixed_or_known():
    partly, whole, known = "stop.halts/a", "stop.halts/b", "stop.halts/c"
    entries = [(partly, ""), (partly, "x"), (whole, ""), (known, "")]
    made = gated(violation(partly, "x"), violation(known), known=entries)
    fixes = summary.fixes(made)
    assert (fixes.fixed, [each.id for each in fixes.known]) == ([whole], [known])
    assert summary.headline(made).endswith("1 known, 1 fixed, 1 partly fixed")


def test_the_fullest_report_fits_and_keeps_every_section(tmp_path, capsys):
    many = [f"text {n}\n" * 30 for n in range(60)]
    found = (
        violation(f"{c}/c{n}", locations=edit(f"f{c}{n}"))
        for n in range(30)
        for c in ("stop.halts", "api.unknown-id")
    )
    made = gated(*found)
    made.gate = Gate(
        baseline="b", new=made.gate.new, fixed=[(each, "") for each in many], lost_checks=many
    )
    made.errors, made.changed = many, [Change(subject="", aspect="", message=each) for each in many]
    for lines, most in (
        (terminal_lines(made, tmp_path), 38),
        (markdown_summary(made).splitlines(), 25),
    ):
        assert len(lines) <= most
        for title in ("Errors", "New causes", "Conventions", "Fixed", "Changed", "Not checked"):
            assert any(each.lstrip("- *").startswith(title) for each in lines)
    write_reports(made, tmp_path)
    annotations = (tmp_path / "annotations.txt").read_text().splitlines()
    assert (len(annotations), annotations[-1].endswith("51 more causes.")) == (10, True)
    assert command("show", "api.unknown-id/c29", "--report-dir", tmp_path) == 0
    assert capsys.readouterr().out.startswith("New violation api.unknown-id/c29")


def test_a_stacks_text_stays_text_on_the_screen():
    hostile = full_report("<img src=x> @all `\n::error::forged \x1b[2J")
    assert not any("::error::" in each or "\x1b" in each for each in terminal_lines(hostile, None))
    own = [each for each in markdown_summary(hostile).splitlines() if "<img" in each]
    assert own
    assert all(each.lstrip(" -").startswith("`") for each in own)


@pytest.mark.parametrize(
    ("frames", "error", "is_own"),
    [
        (["/s/run.py", "/probes/a.py", "/s/app.py"], "SyntaxError: bad", True),
        (["/s/run.py", "/s/app.py"], "ModuleNotFoundError: No module named 'flask'", False),
        (["/s/app.py", "/lib/neo4j.py"], "neo4j.Unavailable: down", False),
    ],
)
def test_a_failed_start_is_the_codes_or_the_installations(frames, error, is_own):
    log = "".join(f'  File "{each}", line 4, in f\n    code\n' for each in frames)
    root = Path("/s")
    found = start_error(
        f"Traceback (most recent call last):\n{log}{error}", root, root, Path("/probes")
    )
    assert (found.frames[0], found.error, found.is_own) == (("app.py", 4), error, is_own)
