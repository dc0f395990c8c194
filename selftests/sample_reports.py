"""Literal reports for the tests of the gate and the writers."""

import argparse
import importlib
import json

from mirofish_contracts.core.results import ContractResult, Event, RunReport, StackInfo, Violation

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR4"
    "2mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def violation(violation_id, *places, message="it broke", **fields):
    places = places or ("",)
    seen = dict.fromkeys(places, message)
    return Violation(id=violation_id, message=message, places=seen, place=places[0], **fields)


def result(*violations, checked=("",), **fields):
    places = [place for each in violations for place in each.places]
    made = ContractResult(
        violations=list(violations),
        checked=[*checked, *places],
        **{"properties_run": ["test_it"], "examples": 1} | fields,
    )
    made.settle()
    return made


def report_of(contracts, **fields):
    stack = StackInfo(kind="checkout", name="fork", commit="313fe64" + "0" * 33)
    return RunReport(contracts=contracts, **{"stack": stack} | fields)


def minimal(path, **verdicts):
    """Writes a report with only the fields that outside scripts rely on."""
    contracts = {
        f"stop.{name}": {
            "verdict": "violated" if isinstance(each, list) else each,
            "examples": 4,
            "violations": [{"id": id_, "message": "m"} for id_ in each] * isinstance(each, list),
        }
        for name, each in verdicts.items()
    }
    path.write_text(json.dumps({"format": 1, "stack": {}, "seed": 0, "contracts": contracts}))
    return path


def save(report, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "report.json").write_text(report.model_dump_json(), encoding="utf-8")
    return folder


def command(name, *arguments):
    module = importlib.import_module(f"mirofish_contracts.commands.{name}")
    parser = argparse.ArgumentParser()
    module.configure(parser)
    return module.run(parser.parse_args([str(each) for each in arguments]))


def full_report(text="text from the stack"):
    """Has something in every part of a report, and `text` wherever a stack can put some."""
    timeline = [
        Event(at=0, lane="user", text="start", until=0.4),
        Event(at=1, lane="process", text="1 runner"),
        Event(at=2, lane="provider", text="agent", count=12, until=6),
        Event(at=6, lane="user", text="stop", until=7),
        Event(at=7, lane="status", text=text),
        Event(at=7.5, lane="provider", text="agent", count=69, until=17, after_stop=True),
    ]
    calls = violation(
        "stop.halts/calls-continue",
        message=text,
        input=text,
        steps=["start", text],
        shrunk=True,
        hits=2,
        tries=5,
        timeline=timeline,
        screenshot=PIXEL,
        scenario={"request": text},
        reproduce="mirofish-contracts replay reports/replays/calls.json",
    )
    legal = {"lowest_hours": 24, "highest_hours": 168, "minutes_per_round": 60}
    horizons = {
        str(hours): {
            "phrase": text,
            "hours_answered": hours,
            "hours_committed": hours,
            "rounds": hours,
        }
        | legal
        for hours in (72, 168, 2160)
    }
    growth = {
        "agent": text,
        "tokens": [1000, 1400, 1800, 2200, 9000, 17000],
        "natural_turns": 4,
        "window": 16000,
        "tokens_per_turn": 400,
        "projected_round": 39,
    }
    return report_of(
        {
            "api.unknown-id": result(
                violation("api.unknown-id/found", "GET /a", "GET /b", message=text),
                boundary="user -> api",
            ),
            "failure.empty-input": result(boundary="user -> ontology"),
            "rounds.within-range": result(doubts=[text], boundary="model -> prepare"),
            "stop.halts": result(calls, promise="A stop halts the run.", boundary="user -> runner"),
            "ui.chat-renders": result(properties_run=[], skips=[text]),
        },
        stack=StackInfo(kind="checkout", name=text, commit="313fe64" + "0" * 33, notes=[text]),
        errors=[text],
        unrecognised_calls=[text],
        refused_outbound=[text],
        tables={
            "horizons": horizons,
            "context_growth": {"agent": growth},
            "runs": {text: {"status": text}},
            "markers": {text: {text: [text], "nested": {"a": text}}},
        },
    )
