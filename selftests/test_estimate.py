"""`estimate`: with the script, with a model on loopback, and on prepared folders."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from command import command

from mirofish_contracts.tools.estimate.horizon import scripted_hours
from mirofish_contracts.tools.estimate.schedule import Schedule

KEY = "a-key-that-could-spend"
ONLY_THE_CLOCK = [
    f"--script={each}"
    for each in ("ontology", "extraction", "profile", "event-config", "agent-config")
]
AUDIT = os.environ.get("MIROFISH_AUDIT")


@pytest.fixture
def model():
    """A model that plans 90 days, and records the keys that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.keys.append(self.headers["authorization"])
            plan = json.dumps({"total_simulation_hours": 2160, "minutes_per_round": 60})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": plan}}]}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys = []
        server.options = (
            f"--model-url=http://127.0.0.1:{server.server_port}/v1",
            *("--model=m", "--api-key-env=MODEL_KEY"),
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def estimate(folder, *options):
    (folder / "brief.txt").write_text("The town will close its ferry.")
    return command(folder, "estimate", "--document=brief.txt", *options, MODEL_KEY=KEY)


@pytest.mark.parametrize(
    ("request_", "hours"),
    [
        ("over the next quarter", 2160),
        ("a 3 day strike, in the next two weeks", 336),
        ("未来三天", 72),
        ("in 2030", 72),
    ],
)
def test_the_script_reads_a_length_of_time(request_, hours):
    assert scripted_hours(request_) == hours


def test_agents_count_by_their_hours_and_level():
    agents = [{"activity_level": 0.5, "active_hours": [9, 10]}, {"activity_level": 0}]
    assert Schedule({"agent_configs": agents}, 48, 60).turns == [2, 0]


def test_requests_side_by_side_without_a_model(tmp_path):
    run = estimate(
        tmp_path, "--request=next 2 days", "--request=next 4 days", "--price-in=1", "--price-out=2"
    )
    short, long = run.report["estimates"]
    assert (run.status, short["hours"], long["rounds"], long["agents"]) == (0, 48, 96, 3)
    assert (short["calls"], long["calls"]) == (288, 576)
    assert 0 < short["cost"] < long["cost"]
    assert "No model was asked" in run.output


def test_a_real_reply_is_judged_and_becomes_a_free_test(tmp_path, model):
    broken = "--defect=unclamped-horizon"
    run = estimate(tmp_path, "--request=Predict it.", broken, *model.options, *ONLY_THE_CLOCK)
    [found] = run.report["estimates"]
    assert (run.status, found["hours"], found["basis"]["hours"]) == (1, 2160, "measured")
    assert model.keys == [f"Bearer {KEY}"]
    written = (each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())
    assert not any(KEY.encode() in each for each in (*written, run.output.encode()))
    assert command(tmp_path, "replay", found["replay"], broken).status == 1
    assert len(model.keys) == 1


def test_it_stops_at_max_calls_and_keeps_what_it_has(tmp_path, model):
    run = estimate(
        tmp_path,
        "--request=Predict it.",
        "--samples=3",
        "--max-calls=1",
        *model.options,
        *ONLY_THE_CLOCK,
    )
    assert (run.status, len(model.keys)) == (2, 1)
    assert run.report["estimates"][0]["hours"] == 168
    assert "--max-calls 1" in run.output


@pytest.mark.skipif(not AUDIT, reason="MIROFISH_AUDIT names no folder of the audit's runs")
@pytest.mark.parametrize("name", ["14-days", "90-days", "no-horizon"])
def test_the_projection_matches_the_audit(name, tmp_path):
    [folder] = Path(AUDIT, "runs", name, "simulations").iterdir()
    played = json.loads((folder / "run_state.json").read_text())["current_round"]
    turns = {
        (log.parent.name, row["round"], row["agent_id"])
        for log in folder.glob("*/actions.jsonl")
        for row in map(json.loads, log.read_text().splitlines())
        if row.get("action_type") and row["round"]
    }
    failed = command(tmp_path, "inspect", folder).report["tables"]["runs"][folder.name]
    [found] = command(tmp_path, "estimate", folder, f"--max-rounds={played}").report["estimates"]
    calls = found["calls"]
    real = len(turns) + failed["provider_errors"]
    print(f"{name}: projected {calls}, logged {real}")
    assert calls == pytest.approx(real, rel=0.25)
