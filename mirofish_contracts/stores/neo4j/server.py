"""A real Bolt database without Docker: the server inside ArcadeDB's Python distribution."""

import importlib.util
import secrets
from pathlib import Path

import httpx

from mirofish_contracts.core.errors import SetupError
from mirofish_contracts.core.ports import free_port, is_listening
from mirofish_contracts.core.settings import Neo4j
from mirofish_contracts.core.waiting import until
from mirofish_contracts.stores.base import Workspace
from mirofish_contracts.stores.neo4j.refusals import SYNTAX_TYPES


def start_database(workspace: Workspace, seconds: float) -> Neo4j:
    """Starts the server, waits until it is ready, and returns its login."""
    spec = importlib.util.find_spec("arcadedb_embedded")
    if spec is None or spec.origin is None:
        raise SetupError(
            "The stack needs a Bolt database, and arcadedb-embedded is not installed. "
            "Install mirofish-contracts again, or name a Neo4j under [neo4j] in the settings."
        )
    package = Path(spec.origin).parent
    password, port, http_port = secrets.token_hex(12), free_port(), free_port()
    root = workspace.folder / "database"
    root.mkdir()
    properties = {
        "java.io.tmpdir": workspace.folder / "tmp",
        "arcadedb.server.rootPath": root,
        "arcadedb.server.rootPassword": password,
        "arcadedb.server.httpIncomingHost": "127.0.0.1",
        "arcadedb.server.httpIncomingPort": http_port,
        "arcadedb.server.plugins": "Bolt:com.arcadedb.bolt.BoltProtocolPlugin",
        "arcadedb.server.defaultDatabases": f"neo4j[root:{password}:admin]",
        "arcadedb.bolt.host": "127.0.0.1",
        "arcadedb.bolt.port": port,
        "arcadedb.bolt.defaultDatabase": "neo4j",
        # The data is thrown away, so nothing is spent on keeping it safe or measuring it.
        "arcadedb.txWAL": "false",
        "arcadedb.serverMetrics": "false",
    }
    server = workspace.spawn(
        [
            package / "jre/bin/java",
            # A short-lived server gains nothing from the optimising compiler.
            *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx1g"),
            *(f"-D{name}={value}" for name, value in properties.items()),
            *("-cp", package / "jars/*", "com.arcadedb.server.ArcadeDBServer"),
        ],
        cwd=root,
        # It is not the stack's code, so its look-ups do not belong in the report.
        confined=False,
    )
    # The Bolt port opens, and "HTTP Server started" is logged, before the database exists.
    ready = "ArcadeDB Server started"
    in_time = until(lambda: not server.alive or ready in server.log_tail(), seconds)
    if not (in_time and server.alive and is_listening("127.0.0.1", port)):
        raise SetupError(
            "The embedded database did not start. Name a Neo4j under [neo4j] in the settings, "
            f"or fix what the end of its log shows:\n{server.log_tail()}"
        )
    _create_indexes(f"http://127.0.0.1:{http_port}/api/v1/command/neo4j", password, seconds)
    return Neo4j(uri=f"bolt://127.0.0.1:{port}", user="root", password=password)


def _create_indexes(url: str, password: str, seconds: float) -> None:
    # Neo4j's parser allows a leading wildcard too.
    for_syntax = "".join(
        f"CREATE {kind} TYPE {name}; CREATE PROPERTY {name}.text STRING; "
        f'CREATE INDEX ON {name} (text) FULL_TEXT METADATA {{"allowLeadingWildcard": true}};'
        for kind, name in zip(("VERTEX", "EDGE"), SYNTAX_TYPES.values(), strict=True)
    )
    # Stacks look up each entity that they store, which takes quadratic time without an index.
    for_speed = "CREATE INDEX IF NOT EXISTS FOR (n:Entity) ON (n.name_lower)"
    login = ("root", password)
    try:
        with httpx.Client(auth=login, timeout=seconds, trust_env=False, verify=False) as client:
            for language, command in (("sqlscript", for_syntax), ("opencypher", for_speed)):
                client.post(url, json={"language": language, "command": command}).raise_for_status()
    except httpx.HTTPError as error:
        raise SetupError(
            f"The embedded database did not create its indexes: {error}\n"
            "Install mirofish-contracts again, or name a Neo4j under [neo4j] in the settings."
        ) from error
