"""The settings file, as people save and mistype it."""

import re

import pytest

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.settings_file import load_settings
from mirofish_contracts.engine import suite
from mirofish_contracts.pytest_plugin.plan import make_plan, parse_duration

TEXT = 'stack = "мой форк"\nbaseline = "known.json"\n\n[limits]\nhours = [24, 720]\n'


def loaded(folder, text, encoding="utf-8"):
    path = folder / "mirofish-contracts.toml"
    path.write_bytes(text.encode(encoding))
    return load_settings(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_opens_however_it_was_saved(encoding, newline, tmp_path):
    settings = loaded(tmp_path, TEXT.replace("\n", newline), encoding)
    assert settings.stack == str(tmp_path / "мой форк")
    assert settings.baseline == tmp_path / "known.json"
    assert settings.limits.hours == (24, 720)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('baselin = "x"', "Did you mean 'baseline'?"),
        ("[timing]\nhalts = 3", "Did you mean 'halt'?"),
        ('[disabled]\n"stop.halt" = "why"', "Did you mean 'stop.halts'?"),
        ('[disabled]\n"stop.halts" = ""', "at least 1 character"),
        ("[replies.ontolgy]\nx = 1", "Did you mean 'ontology'?"),
        ("[limits]\nhours = [168, 24]", "[lowest, highest]"),
        ('[headers]\nAuthorization = "Bearer\xa0x"', "'headers': the header 'Authorization'"),
        ("format = 2", "Upgrade"),
        ("stack = ", "not valid TOML"),
        pytest.param("#" * (2 << 20), "over the limit of 1 MB", id="too large"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(text, words, tmp_path):
    with pytest.raises(InputError, match=re.escape(words)):
        make_plan(loaded(tmp_path, text))


def test_a_contract_that_is_switched_off_keeps_its_reason(tmp_path):
    plan = make_plan(loaded(tmp_path, '[disabled]\n"stop.halts" = "We have no stop."'))
    assert "stop.halts" not in plan.contracts
    assert "We have no stop." in plan.switched_off["stop.halts"]


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("30m", 1800), ("1h 30m", 5400)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_the_manual_names_every_key_and_its_examples_load(tmp_path):
    manual = (suite.ROOT / "docs/settings.md").read_text()
    schema = Settings.model_json_schema()
    keys = [
        key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())
    ]
    assert [key for key in keys if not re.search(rf"\b{key}\b", manual)] == []
    for example in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL):
        make_plan(loaded(tmp_path, example))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('contracts = "stop.*"', r"must be a list. Put it in brackets"),
        ('[disabled]\nstop.halts = "slow"', 'needs quotes: "stop.halts"'),
        ('[disabled]\nui.* = "slow"', "needs quotes"),
        (
            "<<<<<<< HEAD\nseed = 1\n=======\nseed = 2\n>>>>>>> main",
            "merge conflict marker at line 1",
        ),
        ("a" + ".a" * 40_000 + " = 1", "over 100 parts"),
    ],
    ids=lambda each: each[:20],
)
def test_a_syntax_mistake_is_named_by_its_cause(text, words, tmp_path):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        load_settings(tmp_path / "settings.toml")


@pytest.mark.parametrize("name", ["MiroFish-Contracts.toml", "mirofish_contracts.toml.txt"])
def test_a_misnamed_file_is_not_ignored(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    with pytest.raises(InputError, match=f"{name} would not be read"):
        load_settings(None)
