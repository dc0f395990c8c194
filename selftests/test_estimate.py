"""`estimate`: with the script, with a model on loopback, and on prepared folders."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from command import command

from mirofish_contracts.tools.estimate.horizon import scripted_hours
from mirofish_contracts.tools.estimate.memory import Memory
from mirofish_contracts.tools.estimate.schedule import Schedule
from mirofish_contracts.tools.estimate.usage import NO_COMMENTS, USUAL, usage_of
from scripts import estimate_audit

KEY = "a-key-that-could-spend"
ONLY_THE_CLOCK = [
    f"--script={each}"
    for each in ("ontology", "extraction", "profile", "event-config", "agent-config")
]
AUDIT = os.environ.get("MIROFISH_AUDIT_CHECKOUT")
AUDITED_RUNS = estimate_audit.runs_in(Path(AUDIT)) if AUDIT else []


@pytest.fixture
def model():
    """A model that plans 90 days, and records the keys that it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.keys.append(self.headers["authorization"])
            plan = json.dumps({"total_simulation_hours": 2160, "minutes_per_round": 60})
            body = {"choices": [{"message": {"content": plan}}]}
            if is_spent := len(server.keys) > server.quota:
                body = {"error": {"message": "Spent.", "code": "insufficient_quota"}}
            self.send_response(429 if is_spent else 200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.quota = [], 99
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


@pytest.mark.parametrize(
    ("limits", "window", "sizes", "repeated"),
    [
        ({}, 9999, [1000, 1100, 1200, 1300, 1400], 4600),
        ({}, 1250, [1000, 1100, 1200], 2100),
        ({}, 900, [], 0),
        # A request that has lost its oldest turn shares only the 900 before the first feed.
        ({"kept_turns": 2}, 1250, [1000, 1100, 1200, 1200, 1200], 1000 + 1100 + 2 * 900),
        ({"ceiling": 1200}, 1250, [1000, 1100, 1200, 1200, 1200], 1000 + 1100 + 2 * 900),
    ],
)
def test_a_request_repeats_the_one_before_it(limits, window, sizes, repeated):
    usage = usage_of([5], Memory("twitter", 1000, 100, **limits), window, NO_COMMENTS, 0)
    expected = (len(sizes), sum(sizes), repeated)
    assert (usage.turns, usage.tokens, usage.repeated) == pytest.approx(expected)
    assert usage.overflow_turn == (len(sizes) + 1 if len(sizes) < 5 else float("inf"))


def test_an_agent_reads_what_the_others_comment():
    def each_agents(agents, writing):
        memory = Memory("reddit", 1000, 100)
        return usage_of([10] * agents, memory, 10**9, writing, 5).tokens / agents

    assert each_agents(1, NO_COMMENTS) == pytest.approx(each_agents(9, NO_COMMENTS))
    assert each_agents(1, NO_COMMENTS) < each_agents(1, USUAL) < each_agents(9, USUAL) / 2


@pytest.fixture
def prepared(tmp_path):
    clock = {"total_simulation_hours": 48, "minutes_per_round": 60}
    (folder := tmp_path / "sim_1").mkdir()
    config = {"time_config": clock, "agent_configs": [{"activity_level": 1}] * 2}
    (folder / "simulation_config.json").write_text(json.dumps(config))
    return lambda *options: command(tmp_path, "estimate", folder, *options)


def test_cached_input_is_cheaper_only_at_a_given_price(prepared):
    prices = ("--price-in=1", "--price-out=0")
    [full] = prepared(*prices).report["estimates"]
    [cached] = prepared(*prices, "--price-cached=0.1").report["estimates"]
    [half] = prepared(*prices, "--price-cached=0", "--cache-hits=50%").report["estimates"]
    assert 0.8 < full["cached_tokens"] / full["tokens"] < 1
    saved = 0.9 * full["cached_tokens"] / 1e6
    assert cached["cost"] == pytest.approx(full["cost"] - saved, abs=0.001)
    assert cached["ranges"]["cost"][1] == full["ranges"]["cost"][1]
    assert half["cost"] == pytest.approx(full["cost"] / 2, abs=0.001)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--price-cached=1", "needs both"),
        ("--price-in=1 --price-out=1 --price-cached=2", "above --price-in"),
        ("--cache-hits=83", "not a share"),
    ],
)
def test_bad_billing_options_are_named(prepared, options, cause):
    run = prepared(*options.split())
    assert run.status == 2
    assert cause in run.output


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


@pytest.mark.parametrize(
    ("most", "calls", "reason"), [(1, 1, "--max-calls 1"), (9, 2, "insufficient_quota")]
)
def test_it_stops_and_keeps_what_it_has(tmp_path, model, most, calls, reason):
    model.quota = 1
    run = estimate(
        tmp_path,
        "--request=Predict it.",
        "--samples=3",
        f"--max-calls={most}",
        *model.options,
        *ONLY_THE_CLOCK,
    )
    assert (run.status, len(model.keys)) == (2, calls)
    assert run.report["estimates"][0]["hours"] == 168
    assert reason in run.output


@pytest.mark.skipif(not AUDITED_RUNS, reason="MIROFISH_AUDIT_CHECKOUT is not set")
def test_the_projection_matches_the_audit_as_the_docs_say():
    page = (Path(__file__).parents[1] / "docs/estimate.md").read_text("utf-8")
    for table in (estimate_audit.run_table, estimate_audit.bill_table):
        assert "\n".join(table(AUDITED_RUNS)) in page
    billing = estimate_audit.Billing(estimate_audit.PRICES)
    for run in AUDITED_RUNS:
        if logged := run.logged_calls():
            assert run.estimate(billing).calls == pytest.approx(logged, rel=0.2)
    tokens = estimate_audit.day_totals(AUDITED_RUNS, billing)["tokens"]
    assert tokens == pytest.approx(estimate_audit.BILLED_TOKENS, rel=0.2)
