"""A graph store that refuses a statement: how the fault arrives, and what a job may make of it."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from histories import CONTRACTS, act, healthy, history, ok

from mirofish_contracts.core.contract import Broken
from mirofish_contracts.core.history import Call
from mirofish_contracts.core.markers import entity_name, new_marker
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.script import (
    GRAPH_FACT,
    GRAPH_READ,
    GRAPH_WRITE,
    STORE_FAULT,
    Fault,
    Script,
)
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import Build, Prepare, Report
from mirofish_contracts.llm.server import ProviderServer
from mirofish_contracts.pipeline import routes
from mirofish_contracts.stack import environment
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stores import scripted_model
from mirofish_contracts.stores.neo4j.server import start_database

NAMES = [entity_name(number, new_marker()) for number in range(2)]
REFUSED = Call(stage=GRAPH_WRITE, at=1, fault=STORE_FAULT, status=400)


def build(names=NAMES, labels=("Person",), edges=1, outcome="done", **task):
    nodes = [{"uuid": name, "name": name, "labels": list(labels)} for name in names]
    relations = [{"source_node_uuid": NAMES[0], "name": "KNOWS"}] * edges
    views = ok(routes.BUILD_TASK, **task), ok(routes.GRAPH, nodes=nodes, edges=relations)
    return act(Build(), *views, outcome=outcome)


def lost(job, usual, *calls):
    found = CONTRACTS["conserved.graph"](history(job, calls=calls, healthy=healthy(usual, usual)))
    assert found
    return [each.place.partition(",")[0] for each in found if isinstance(each, Broken)]


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (build(), []),
        (build(names=[], edges=0, outcome="failed"), []),
        (build(edges=0, warnings=["1 relation was not stored"]), []),
        (build(edges=0), ["relation at the graph"]),
        (build(labels=()), ["entity's type at the graph"]),
        (build(names=NAMES[:1]), ["entity at the graph"]),
    ],
)
def test_a_build_keeps_everything_or_says_so(job, expected):
    assert lost(job, build(), REFUSED) == expected


@pytest.mark.parametrize(("names", "expected"), [(NAMES, []), ([], ["entity at the profiles"])])
def test_a_prepare_keeps_everyone(names, expected):
    def prepare(names):
        return act(Prepare(), ok(routes.PROFILES, profiles=[{"name": each} for each in names]))

    asked = Call(stage="profile", at=2, facts=[GRAPH_FACT])
    assert lost(prepare(names), prepare(NAMES), REFUSED, asked) == expected


@pytest.mark.parametrize(
    ("facts", "expected"), [([GRAPH_FACT], []), ([], ["graph's facts at the report's prompts"])]
)
def test_a_report_is_not_written_without_the_graph(facts, expected):
    report = act(Report(), ok(routes.REPORT, status="completed"))
    assert lost(report, report, REFUSED, Call(stage="section", at=2, facts=facts)) == expected


CLIENT = """
import json, sys, neo4j
login, names = json.load(sys.stdin)
with neo4j.GraphDatabase.driver(login["uri"], auth=(login["user"], login["password"])) as driver:
    for number, name in enumerate(names):
        try:
            driver.execute_query("CREATE (:Row {name: $name, at: $at})", name=name, at=number)
        except neo4j.exceptions.Neo4jError:
            pass
    found = driver.execute_query("MATCH (n:Row) WHERE n.name <> $x RETURN n.at", x=names[0] + "x")
print(json.dumps(sorted(record[0] for record in found.records)))
"""


def test_only_the_statement_that_is_aimed_at_fails():
    marker, model = new_marker(), scripted_model(Settings())
    faults = (Fault(kind=STORE_FAULT, stage=GRAPH_WRITE, first=2, count=1),)
    model.open(marker, Scenario(script=Script(faults=faults)))
    with contextlib.ExitStack() as ending:
        ending.callback((server := ProviderServer(model)).stop)
        stack = ending.enter_context(contextlib.closing(LaunchedStack(Settings(), server.url)))
        ending.callback(stack.watch_store(marker, [marker]))
        login = start_database(stack.workspace, 120)
        python = environment.python_settings(Path(sys.executable))
        run = subprocess.run(
            [sys.executable, "-c", CLIENT],
            input=json.dumps([login.model_dump(), [marker, new_marker(), marker, marker]]),
            env=stack.workspace.environment() | stack.env | python,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == [0, 1, 3]
    assert [call.fault for call in model.calls(marker)] == [None, STORE_FAULT, None]
    assert GRAPH_READ not in {call.stage for call in model.calls(marker)}
