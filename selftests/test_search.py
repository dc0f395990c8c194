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
from mirofish_contracts.stores.neo4j.server import start_database

SET_UP = [
    "CREATE FULLTEXT INDEX words IF NOT EXISTS FOR (n:Thing) ON EACH [n.name, n.about, n.town]",
    "CREATE FULLTEXT INDEX `facts` FOR ()-[r:LINK]-() ON EACH [r.name]",
    "CREATE VECTOR INDEX near IF NOT EXISTS\nFOR (n:Thing) ON (n.v)\nOPTIONS {indexConfig: {}}",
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
    "no crowding out": (NEAR.format(1, "WHERE n.town = 'y'", "n.name"), "", ["ferryman"]),
    "relationships by vector": (
        "CALL db.index.vector.queryRelationships('links', 5, $v) YIELD relationship, score "
        "RETURN relationship.name",
        "",
        ["moors at"],
    ),
    "no such index": (NEAR.format(1, "", "n.name").replace("near", "gone"), "", "refused"),
}
CLIENT = """
import asyncio, json, sys, neo4j
login, set_up, cases = json.load(sys.stdin)
address = {"uri": login["uri"], "auth": (login["user"], login["password"])}
with neo4j.GraphDatabase.driver(**address) as driver, driver.session() as session:
    for statement in set_up:
        session.run(statement, v=[1.0, 0.0]).consume()
async def ask(statement, query, _):
    async with neo4j.AsyncGraphDatabase.driver(**address) as driver:
        try:
            found = await driver.execute_query(statement, {"query": query, "v": [1.0, 0.0]})
        except neo4j.exceptions.Neo4jError as error:
            print(statement, error, file=sys.stderr)
            return "refused"
        return [record[0] for record in found.records]
print(json.dumps({name: asyncio.run(ask(*case)) for name, case in cases.items()}))
"""


def test_searches_return_ranked_hits():
    with contextlib.closing(Workspace()) as workspace:
        login = start_database(workspace, 120)
        run = subprocess.run(
            [sys.executable, "-c", CLIENT],
            input=json.dumps([login.model_dump(), SET_UP, CASES]),
            env=workspace.environment() | environment.python_settings(Path(sys.executable)),
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {name: case[2] for name, case in CASES.items()}, run.stderr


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
