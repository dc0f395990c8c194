"""Makes ArcadeDB refuse the searches that Neo4j refuses, and with Neo4j's error.

The checks run inside the statement, so the driver and its transaction meet a real failure.
This runs in the stack's Python, so it imports only the standard library.
"""

import re
from typing import Any

SYNTAX_TYPES = {"Nodes": "LuceneSyntaxNode", "Relationships": "LuceneSyntaxEdge"}
"""Types without rows. A search of their full-text indexes only runs Lucene's parser."""

_INVALID = "Failed to invoke procedure `{}`: Caused by: java.lang.IllegalArgumentException: "
_UNPARSED = (
    "Failed to invoke procedure `db.index.fulltext.query{}`: Caused by: "
    "org.apache.lucene.queryparser.classic.ParseException: Cannot parse the query"
)


def unless(procedure: str, rules: dict[str, str]) -> str:
    """Returns a clause that fails at the first false condition. Its message is Cypher too."""
    start = _INVALID.format(procedure)
    checks = (f"util.validate(coalesce({k}, false), '{start}' + {v})" for k, v in rules.items())
    return f"UNWIND [[{', '.join(checks)}]] AS _valid "


def unless_parsed(query: str, target: str) -> str:
    """Returns a clause that fails unless Lucene's classic QueryParser accepts the query."""
    column, index = target.lower().removesuffix("s"), f"{SYNTAX_TYPES[target]}[text]"
    return (
        f"CALL (*) {{ CALL db.index.fulltext.query{target}('{index}', {query}) "
        f"YIELD {column} AS _none RETURN count(*) AS _parsed }} "
    )


def as_neo4j_sends(failure: dict[str, Any]) -> dict[str, Any]:
    """Returns Bolt's FAILURE message, with Neo4j's code and text if one of these checks failed."""
    message = str(failure.get("message"))
    if found := re.search(r"Error executing procedure: db\.index\.fulltext\.query(\w+)", message):
        message = _UNPARSED.format(found[1].title())
    elif found := re.search(r"Failed to invoke procedure `db\.index\..*", message):
        message = found[0]
    else:
        return failure
    # Bolt 5.7 renamed the field.
    field = "neo4j_code" if "neo4j_code" in failure else "code"
    return failure | {field: "Neo.ClientError.Procedure.ProcedureCallFailed", "message": message}
