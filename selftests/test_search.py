"""Neo4j's search statements, sent by the real driver to the embedded database."""

import contextlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.stack import environment
from mirofish_contracts.stack.workspace import Workspace
from mirofish_contracts.stores import statement_faults
from mirofish_contracts.stores.neo4j.server import start_database

SET_UP = [
    "CREATE FULLTEXT INDEX words IF NOT EXISTS FOR (n:Thing) ON EACH [n.name, n.about, n.town]",
    "CREATE FULLTEXT INDEX `facts` FOR ()-[r:LINK]-() ON EACH [r.name]",
    "CREATE VECTOR INDEX near IF NOT EXISTS\nFOR (n:Thing) ON (n.v)\n"
    "OPTIONS {indexConfig: {`vector.dimensions`: 2}}",
    "CREATE VECTOR INDEX near IF NOT EXISTS FOR (n:Thing) ON (n.other)",
    "CREATE VECTOR INDEX wide FOR (n:Thing) ON n.v "
    "OPTIONS {indexConfig: {`vector.dimensions`: $n}}",
    "CREATE VECTOR INDEX links FOR ()-[r:LINK]-() ON r.v",
    "CREATE VECTOR INDEX gone FOR (n:Thing) ON n.v",
    "DROP INDEX gone IF EXISTS",
    "CALL db.awaitIndexes(300)",
    """CREATE (a:Thing:Boat {name: 'ferry', about: 'The old Ferry, at the pier.', town: 'x_1'}),
      (b:Thing {name: 'pier', town: 'x_1', v: [0.0, 1.0]}), (:Other {name: 'ferry'}),
      (:Thing {name: 'ferryman', about: '渡轮停运', town: 'y', v: [1.0, 1.0]}),
      (:Thing {name: 'unembedded', v: []}), (a)-[:LINK {name: 'moors at'}]->(b)""",
    "MATCH (n:Boat) WITH n CALL db.create.setNodeVectorProperty(n, 'v', [1.0, 0.0]) RETURN n.name",
    'MATCH ()-[r:LINK]->() CALL db.create.setRelationshipVectorProperty(r, "v", $v) RETURN 1',
]
WORDS = "CALL db.index.fulltext.queryNodes('words', $query) YIELD node, score RETURN node.name"
NEAR = "CALL db.index.vector.queryNodes('near', {}, $v) YIELD node AS n, score {} RETURN {}"
CROWDED = NEAR.format(1, "WHERE n.town = 'y'", "n.name")
WIDE = NEAR.format(1, "", "n.name").replace("near", "wide")
UNPARSED = "ParseException: Cannot parse the query"
MALFORMED = (
    *(
        "24/7 ferry",
        "ferry (strike",
        "ferry AND",
        "OR ferry",
        "a AND OR b",
        "ferry NOT",
        "a)",
        "()",
    ),
    *('the "pier', "note:", "a:b:c", "a [b]", "{a TO", "a^", "a^b", "a~1.5", "a\\", "a -", "", " "),
)
CASES = {
    "more words rank higher": (WORDS, "pier FERRY", ["ferry", "pier"]),
    "a shorter text ranks higher": (WORDS, "pier", ["pier", "ferry"]),
    "no hit": (WORDS, "bridge", []),
    "no words": (WORDS, r"\?", []),
    "a phrase": (WORDS, '"the pier"', ["ferry"]),
    "a prefix": (WORDS, "ferrym*", ["ferryman"]),
    "ideographs": (WORDS, "渡轮", ["ferryman"]),
    "an exclusion": (WORDS, "pier -old", ["pier"]),
    "a field and a group": (WORDS, r'town:"x_1" AND (ferryman \Old)', ["ferry"]),
    "a limit": (WORDS.replace("$query", "$query, {limit: 1}"), "pier", ["pier"]),
    "a query from a row": (
        f"UNWIND ['old'] AS row {WORDS.replace('$query', 'row')}",
        "",
        ["ferry"],
    ),
    "relationships by word": (
        "CALL db.index.fulltext.queryRelationships('facts', $query) YIELD relationship AS r "
        "MATCH (a)-[r]->() RETURN a.name",
        "moors",
        ["ferry"],
    ),
    "the nearest": (NEAR.format(2, "", "n.name"), "", ["ferry", "ferryman"]),
    "Neo4j's scale": (NEAR.format(9, "WHERE n.town STARTS WITH 'x'", "score"), "", [1.0, 0.5]),
    "top k comes first": (CROWDED, "", []),
    "so does a limit": (
        WORDS.replace("$query", "$query, {limit: 1}").replace("RETURN", "WHERE node:Boat RETURN"),
        "pier",
        [],
    ),
    "a skip": (WORDS.replace("$query", "$query, {limit: 1, skip: 1}"), "pier", ["ferry"]),
    "nested groups": (WORDS, "(ferryman OR (pier AND NOT (old))) -bridge", ["pier", "ferryman"]),
    "a field that is not indexed": (WORDS, "v:ferry", []),
    "a leading wildcard": (WORDS, "*ryman", ["ferryman"]),
    "escaped syntax": (WORDS, r"24\/7 \(old \AND", ["ferry"]),
    **{f"the syntax of {each!r}": (WORDS, each, UNPARSED) for each in MALFORMED},
    "the syntax of a row": (f"UNWIND ['a ('] AS q {WORDS.replace('$query', 'q')}", "", UNPARSED),
    "the syntax for relationships": (
        "CALL db.index.fulltext.queryRelationships('facts', $query) YIELD score RETURN score",
        "moors AND",
        UNPARSED,
    ),
    "a vector's size": (WIDE, "", "has 2 dimensions, but indexed vectors have 3."),
    "a vector of zeros": (NEAR.format(1, "", "1").replace("$v", "[0.0, 0.0]"), "", "l2-norm."),
    "no neighbours": (NEAR.format(0, "", "1"), "", "must be positive"),
    "an index of words": (WIDE.replace("wide", "words"), "", "such vector schema index: words"),
    "an index of links": (WIDE.replace("wide", "links"), "", "cannot be queried for nodes."),
    "never created": (WORDS.replace("words", "new"), "a", "no such fulltext schema index: new"),
    "relationships by vector": (
        "CALL db.index.vector.queryRelationships('links', 5, $v) YIELD relationship, score "
        "RETURN relationship.name",
        "",
        ["moors at"],
    ),
    "dropped": (WIDE.replace("wide", "gone"), "", "no such vector schema index: gone"),
}
CLIENT = """
import asyncio, json, sys, neo4j
login, set_up, cases = json.load(sys.stdin)
address = {"uri": login["uri"], "auth": (login["user"], login["password"])}
def answer(read):
    try:
        return [record[0] for record in read()]
    except neo4j.exceptions.ClientError as error:
        assert error.code == "Neo.ClientError.Procedure.ProcedureCallFailed", error
        assert error.message.startswith("Failed to invoke procedure `db.index."), error
        return error.message
async def ask(statement, values):
    async with neo4j.AsyncGraphDatabase.driver(**address) as driver:
        return (await driver.execute_query(statement, values)).records
answers = {}
with neo4j.GraphDatabase.driver(**address) as driver, driver.session() as session:
    for statement in set_up:
        session.run(statement, v=[1.0, 0.0], n=3).consume()
    for name, (statement, query, _) in cases.items():
        values = {"query": query, "v": [1.0, 0.0]}
        answers[name] = answer(lambda: session.run(statement, values))
        assert answers[name] == answer(lambda: asyncio.run(ask(statement, values))), name
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def check():
    """Sends cases with both drivers. An expected text is the end of an error's message."""

    def send(cases, set_up=(), **env):
        env |= workspace.environment() | environment.python_settings(Path(sys.executable))
        run = subprocess.run(
            [sys.executable, "-c", CLIENT],
            input=json.dumps([login.model_dump(), set_up, cases]),
            env=env,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert run.returncode == 0, run.stderr
        expected = {name: case[2] for name, case in cases.items()}
        assert expected == {
            name: each[-len(expected[name]) :] if isinstance(each, str) else each
            for name, each in json.loads(run.stdout).items()
        }

    with contextlib.closing(Workspace()) as workspace:
        login = start_database(workspace, 120)
        send({}, SET_UP)
        yield send


def test_searches_rank_and_refuse_as_neo4j_does(check):
    check(CASES)


def test_in_a_shared_database_only_a_graphs_rivals_crowd_it_out(check, tmp_path):
    statement_faults.watch(tmp_path, "", "", [statement_faults.beside("graph-one", "Ferry")])
    cases = {"with": (CROWDED, "graph-one", []), "without": (CROWDED, "graph-two", ["ferryman"])}
    shared = {statement_faults.VARIABLE: str(tmp_path), "MIROFISH_CONTRACTS_SHARED_DATABASE": "1"}
    check(cases, **shared)


def test_a_guessed_width_is_not_held_against_the_stack(check):
    check({"wide": (WIDE, "", ["ferry"])}, MIROFISH_CONTRACTS_GUESSED_WIDTH="2")


def test_a_server_that_has_not_made_its_database_is_not_ready(tmp_path):
    """Its server announces HTTP, and listens for Bolt, before it has made the database."""

    class Starting:
        folder, alive = tmp_path, True

        def spawn(self, command, **_):
            port = next(each for each in map(str, command) if "bolt.port=" in each).split("=")[1]
            sockets.enter_context(socket.create_server(("127.0.0.1", int(port))))
            return self

        def log_tail(self):
            return "- HTTP Server started"

    with contextlib.ExitStack() as sockets, pytest.raises(SetupError, match="did not start"):
        start_database(Starting(), 0.1)
