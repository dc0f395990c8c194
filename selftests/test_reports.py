import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from sample_reports import full_report, report_of, result, violation

from mirofish_contracts.core.redaction import redact, register
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.engine.suite import load_contracts
from mirofish_contracts.reporting import charts, junit, markdown
from mirofish_contracts.reporting.gate import Occurrence, apply_gate
from mirofish_contracts.reporting.measured import Measured
from mirofish_contracts.reporting.reader import load_report
from mirofish_contracts.reporting.schema import report_schema
from mirofish_contracts.reporting.terminal import describe, summary_lines
from mirofish_contracts.reporting.writers import write_reports

SCHEMA = json.loads((Path(__file__).parents[1] / "docs/report.schema.json").read_text())
FILES = [
    "annotations.txt",
    "junit.xml",
    "report-summary.md",
    *(f"report.{e}" for e in ("html", "json", "md", "sarif")),
]
AWKWARD = [
    "</pre></title></style><script>document.title='ran'</script><img src=x onerror=alert(1)>",
    '"><b onmouseover="x">&amp; ]]> <!-- {{ 7 * 7 }}',
    "`` ` | cell |\n\n# heading\n[link](http://localhost/) ![](x) @someone </details>\\",
    "\n::error::no\r::add-mask::x\n##[error]no",
    "\x1b[2J\x07\x00\x9b\u202e\ufffe\ud800",
]


def written(report, folder):
    write_reports(report, folder)
    return {path.name: path.read_text(encoding="utf-8") for path in sorted(folder.iterdir())}


def elements(page):
    """Each tag, with the names of its attributes."""
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, pairs: found.append((tag, [name for name, _ in pairs]))
    parser.feed(page)
    return found


def rendered(text):
    return MarkdownIt("commonmark").enable("table").render(text)


def test_the_published_schema_is_current():
    assert report_schema() == SCHEMA, "run: python -m mirofish_contracts.reporting.schema"


@pytest.mark.parametrize("report", [full_report(), RunReport()], ids=["full", "empty"])
def test_every_format_is_written_and_the_json_fits_the_schema(report, tmp_path):
    files = written(report, tmp_path)
    assert list(files) == FILES
    content = json.loads(files["report.json"])
    jsonschema_rs.validate(SCHEMA, content)
    assert not jsonschema_rs.is_valid(SCHEMA, content | {"contracts": {"a": {"verdict": "ok"}}})
    assert load_report(tmp_path / "report.json").exit_status() == report.exit_status()


@pytest.mark.parametrize("text", AWKWARD, ids=["script", "attribute", "markdown", "ci", "control"])
def test_a_stacks_text_changes_no_structure(text, tmp_path):
    plain = written(full_report(), tmp_path / "plain")
    files = written(full_report(text), tmp_path / "awkward")
    assert elements(files["report.html"]) == elements(plain["report.html"])
    assert elements(rendered(files["report.md"])) == elements(rendered(plain["report.md"]))
    assert len(ElementTree.fromstring(files["junit.xml"]).findall(".//testcase")) == 6
    for line in summary_lines(full_report(text)):
        assert line.isprintable()
        assert "::" not in line and "##[" not in line


@settings(max_examples=40, deadline=None, database=None, derandomize=True)
@given(st.text("`|\\<>*_[]()#!&\n\r a", min_size=1).map("a{}".format))
def test_no_text_leaves_its_markdown_code_span(text):
    def shapes(report):
        (broken,) = report.contracts["stop.halts"].violations
        pages = markdown.render(report), markdown.bug_report(report, broken)
        return [elements(rendered(each)) for each in pages]

    assert shapes(full_report(text)) == shapes(full_report())


@pytest.mark.parametrize(
    "text",
    [
        "Incorrect API key provided: sk-or-v1-SECRET0123456789",
        "Authorization: Bearer SECRET.0123",
        "bolt://neo4j:SECRET@localhost:7687",
        '{\\"api_key\\": \\"SECRET\\"}',
        "NEO4J_PASSWORD=SECRET",
        "GET /v1?access_token=SECRET&x=1",
        "given as is: my SECRET/1, and in a URL: my%20SECRET%2F1",
    ],
)
def test_keys_reach_no_file(text, tmp_path):
    register(["my SECRET/1"])
    for name, content in written(full_report(text), tmp_path).items():
        assert "SECRET" not in content, name
        assert "[redacted" in content, name


@pytest.mark.parametrize(
    "text", ["163840 tokens: too many", "max_tokens=4096", "the task-status view", "a bearer token"]
)
def test_ordinary_text_is_not_redacted(text):
    register(["1"])
    assert redact(text) == text


def test_a_secret_never_changes_a_violations_identity(tmp_path):
    report = report_of({"stop.halts": result(violation("stop.halts/calls", "stop"))})
    register(["stop"])
    (kept,) = write_reports(report, tmp_path).contracts["stop.halts"].violations
    assert (kept.id, list(kept.places)) == ("stop.halts/calls", ["stop"])


def test_a_violation_shows_every_fact(tmp_path):
    load_contracts()
    report = write_reports(full_report("69 more calls"), tmp_path)
    (broken,) = report.contracts["stop.halts"].violations
    for part in ("313fe64", "1. `start`", "**Expected:** `A stop halts", "**Seen:** `69 more"):
        assert part in broken.bug_report
    assert [line.split(":")[0].strip() for line in describe(broken)[1:]] == [
        *("boundary", "smallest input", "promised", "happened", "harm", "to fix it"),
        *("hit rate", "reproduce"),
    ]


def test_junit_fails_only_what_fails_the_run():
    report = full_report()
    known = {("stop.halts/calls-continue", ""): Occurrence("stop.halts")}
    apply_gate(report, "known", known, Measured())
    cases = ElementTree.fromstring(junit.render(report)).iter("testcase")
    assert {case.get("name"): [each.tag for each in case] for case in cases} == {
        "api.unknown-id": ["failure"],
        "failure.empty-input": [],
        "rounds.within-range": ["error"],
        "stop.halts": ["skipped"],
        "ui.chat-renders": ["skipped"],
        "run": ["error"],
    }


def test_markdown_fits_a_job_summary_in_any_script():
    many = [violation(f"stop.halts/{each}", message="长" * 600) for each in range(1000)]
    text = markdown.render(report_of({"stop.halts": result(*many)}))
    assert len(text.encode()) < 1 << 20
    assert text.endswith("`report.json`.\n")


def test_the_horizon_plot_shades_the_allowed_range():
    chart = charts.horizon_chart(full_report().tables["horizons"])
    top, bottom = chart.band
    inside = [top <= dot.points[0][1] <= bottom for dot in chart.dots]
    assert inside == [True, True, False]
    assert [dot.style for dot in chart.dots] == ["good", "good", "bad"]


def test_the_projection_ends_at_the_window():
    chart = charts.growth_chart(full_report().tables["context_growth"])
    (projected,) = (each for each in chart.lines if each.style == "projected")
    assert projected.points[-1] == (chart.x.at(4 + (16000 - 2200) / 400), chart.limit)


@pytest.mark.parametrize("odd", [None, 0, -24, "72", "many", 1e308, 10**400, float("nan"), [], {}])
def test_whatever_a_model_answered_can_be_drawn(odd, tmp_path):
    report = full_report()
    for name in ("horizons", "context_growth"):
        rows = report.tables[name]
        row = next(iter(rows.values()))
        rows |= {key: row | {key: odd} for key in row} | {"sizes": row | {"tokens": [odd, odd]}}
    drawings = re.findall("<svg.*?</svg>", written(report, tmp_path)["report.html"], re.DOTALL)
    assert len(drawings) == 2
    assert not re.search(r'[",](nan|-?inf)\b', "".join(drawings))


def test_the_page_in_a_browser(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    write_reports(full_report(AWKWARD[0] + "w" * 300), tmp_path)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert [each for each in requests if not each.startswith("data:")] == [address]
        assert page.title() != "ran"
        assert page.locator("h2").all_inner_texts()[:5] == [
            "Fix first",
            "Failures surface as failures",
            "Rounds stay within the documented range",
            "A stop always halts",
            "Where the pipeline breaks",
        ]
        assert page.locator(".component.violated b").all_inner_texts() == ["runner", "api"]
        assert page.get_by_text("69 model calls after the stop").is_visible()
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_printed_command_is_not_altered(tmp_path):
    again = "mirofish-contracts replay sk-hynix-forecast-2026/a.json '--stack=http://[::1]:5001'"
    report = report_of({"stop.halts": result(violation("stop.halts/x", reproduce=again))})
    assert again in "\n".join(summary_lines(write_reports(report, tmp_path)))
    assert again in (tmp_path / "report.md").read_text()


def test_a_long_reason_keeps_its_exception(tmp_path):
    reason = f"Traceback:\n{'  File x, line 1' * 900}\nKeyError: 'hours'"
    report = report_of({"stop.halts": result(doubts=[reason])})
    assert "KeyError: 'hours'" in "\n".join(summary_lines(report))
