"""What a change can affect: its edits, their blocks, and the ranking of the scenarios."""

from pathlib import Path

import pytest

from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.engine.plays import Play, Plays
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.impact.coverage_map import CoverageMap, hash_of
from mirofish_contracts.tools.impact.impact import Unmappable, impact_of
from mirofish_contracts.tools.impact.ranking import Ranking, ranked
from mirofish_contracts.tools.locate.sources import Sources

APP = '''import os
LIMIT = 5
PROMPT = f"At most {LIMIT}"
class Settings:
    READ_BY_A_LIBRARY = 1
def start():
    return os.getcwd()
@route("/a")
def handle(rows, size=3):
    """Answers."""
    if rows:
        first = rows[0]
        return first
    try:
        return ask(PROMPT, open("prompts/tone.md"))
    except OSError:
        return None
def once():
    return 1
'''
START, HANDLE, IF_BODY, TRY, ASK, EXCEPT, ONCE = 7, 11, 12, 14, 15, 17, 19
FILES = {"app.py": APP, "README.md": "", "prompts/tone.md": "", "frontend/src/a.vue": ""}


def play(name, bitmap, *checked, calls=0):
    scenario = Scenario(request=name).key()
    steps, counts = {"chat": f"{bitmap:x}"}, {"calls": calls, "requests": 0, "seconds": 0}
    return Play(
        property=name,
        origin="fixed",
        scenario=scenario,
        steps=steps,
        violations=[],
        checked=[(each, "") for each in checked],
        **counts,
    )


def described(root):
    names = [each.relative_to(root) for each in root.rglob("*") if each.is_file()]
    files = {str(name): hash_of([root / name]) for name in names}
    return Sources(root, lambda: names), CoverageMap(
        suite="", conditions={}, contracts=[], files=files
    )


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def impact(root, files, plays=()):
    write(root, FILES)
    sources, base = described(root)
    blocks = [("app.py", line) for line in (HANDLE, IF_BODY, TRY, ASK)]
    base.complete(sources, Plays(blocks=blocks, plays=list(plays)), Path("none"))
    base.scenarios.at_start, base.scenarios.elsewhere = [("app.py", START)], [("app.py", ONCE)]
    write(root, files)
    sources, now = described(root)
    return base, impact_of(Change(sources, None), base, now, [root / "known.json"])


def edited(old, new):
    assert old in APP
    return {"app.py": APP.replace(old, new)}


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("import os", "# A comment.\n\nimport os", []),
        ("Answers.", "Answers,\nin two lines.", []),
        ("rows[0]", "rows[\n0\n]", []),
        ("rows[0]", "rows[1]", [IF_BODY]),
        ("size=3", "size=4", [HANDLE]),
        ("return None", "return 0", [EXCEPT]),
        ("except OSError", "except ValueError", [TRY]),
        ("LIMIT = 5", "LIMIT = 6", [ASK]),
        ("    try:", "    if size:\n        return 0\n    try:", [HANDLE]),
        ("def once", "def unused():\n    pass\ndef once", []),
    ],
)
def test_the_blocks_that_an_edit_touches(tmp_path, old, new, lines):
    _, found = impact(tmp_path, edited(old, new))
    assert sorted(line for _, line in found.touched) == lines


@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        "docs/a.md",
        "notes.txt",
        "static/a.png",
        ".github/a.yml",
        "Dockerfile",
        "tests/test_a.py",
        "known.json",
        "frontend/README.md",
    ],
)
def test_a_file_that_is_never_read_affects_nothing(tmp_path, name):
    assert impact(tmp_path, {name: "new"})[1].edits == []


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"requirements.txt": "flask"}, "dependencies"),
        ({"frontend/package-lock.json": "{}"}, "dependencies"),
        ({"prompts/tone.md": "Shout."}, "prompts/tone.md"),
        ({"locales/en.json": "{}"}, "locales/en.json"),
        (edited('"/a"', '"/b"'), "when it is imported"),
        (edited("getcwd", "getpid"), "outside any request"),
        (edited("return 1", "return 2"), "in no one scenario"),
        (edited("LIBRARY = 1", "LIBRARY = 2"), "what uses"),
    ],
)
def test_what_needs_the_whole_gate(tmp_path, files, reason):
    with pytest.raises(Unmappable, match=reason):
        impact(tmp_path, files)


def test_a_new_limit_is_noticed(tmp_path):
    assert impact(tmp_path, edited("rows[0]", "rows[:40]"))[1].limits == {40}


def test_the_ranking_prefers_other_ways_and_checks_to_more_of_the_same(tmp_path):
    plays = [play(f"alike{n}", 0b0011, "a", calls=10) for n in range(5)]
    plays += [
        play("other way", 0b1101, "a", calls=10),
        play("more checks", 0b0011, "a", "b", calls=10),
    ]
    base, found = impact(tmp_path, edited("if rows:", "if not rows:"), [*plays, play("apart", 0)])
    ranking = Ranking(base, found, {})
    affected = ranking.affected(ranking.every)
    assert len(affected) == 7
    assert [each.property for each in ranked(affected, 1)] == ["more checks", "other way"]


def test_a_new_limit_gets_a_scenario_beyond_it(tmp_path):
    large = play("large", 0b0011, calls=900)
    base, found = impact(tmp_path, edited("rows[0]", "rows[:400]"), [play("small", 0b0011), large])
    ranking = Ranking(base, found, {})
    assert "large" in [each.property for each in ranked(ranking.affected(ranking.every), 1)]


def test_a_changed_block_is_run_whatever_it_costs(tmp_path):
    plays = [play("cheap", 0b0011), play("dear", 0b1101, calls=10_000)]
    base, found = impact(tmp_path, edited("LIMIT = 5", "LIMIT = 6"), plays)
    ranking = Ranking(base, found, {})
    assert [each.property for each in ranked(ranking.affected(ranking.every), 1)] == ["dear"]
