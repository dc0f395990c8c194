"""Translates Neo4j's full-text and vector statements into Cypher that ArcadeDB runs.

An index is only recorded, and a search scans what it would cover. This runs in the stack's
Python, so it imports only the standard library.
"""

import json
import os
import re
import tempfile
from typing import Any, NamedTuple
from urllib.parse import quote

from . import lucene, refusals

_FLAGS = re.IGNORECASE | re.DOTALL
_NOTHING = "UNWIND [] AS nothing RETURN nothing"
_ARGUMENTS = r"\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
_CREATE = re.compile(
    r"\s*CREATE\s+(FULLTEXT|VECTOR)\s+INDEX\s+(\S+)\s(.*?)FOR\s(.*?):\s*([^)\]]+)"
    r".*?\sON\s*(?:EACH\s*)?(.*?)(?:OPTIONS|$)",
    _FLAGS,
)
_DIMENSIONS = re.compile(r"vector\.dimensions\W\s*:\s*(?:\w+\()?(\$?\w+)", _FLAGS)
_DROP = re.compile(r"\s*DROP\s+INDEX\s+([^\s;]+)", _FLAGS)
_AWAIT = re.compile(r"\s*CALL\s+db\.(awaitIndex|index\.fulltext\.await)", _FLAGS)
_SET_VECTOR = re.compile(rf"CALL\s+db\.create\.set\w+VectorProperty\s*{_ARGUMENTS}", _FLAGS)
_COSINE = re.compile(rf"vector\.similarity\.cosine\s*{_ARGUMENTS}", _FLAGS)
_COLUMN = r"\w+(?:\s+AS\s+\w+)?"
_NEXT_CLAUSE = (
    r"(?<![.$\w])(?<!STARTS )(?<!ENDS )"
    r"(?:RETURN|WITH|OPTIONAL|MATCH|UNWIND|CALL|SET|MERGE|CREATE|DETACH|DELETE)\b"
)
_SEARCH = re.compile(
    rf"CALL\s+db\.index\.(fulltext|vector)\.query(Nodes|Relationships)\s*{_ARGUMENTS}"
    rf"\s*YIELD\s+({_COLUMN}(?:\s*,\s*{_COLUMN})*)"
    rf"(?:\s+WHERE\s((?:\{{[^{{}}]*\}}|[^{{}}])*?)(?={_NEXT_CLAUSE}))?",
    _FLAGS,
)


class _Index(NamedTuple):
    kind: str
    """`fulltext` or `vector`."""
    target: str
    """`Nodes` or `Relationships`."""
    labels: str
    properties: list[str]
    dimensions: int | None
    is_cosine: bool


class Conditions(NamedTuple):
    """How a run of the suite differs from a user's installation."""

    rivals: list[str] | None = None
    """If scenarios share the database: the words that mark the rows which may crowd out a search's
    own. Other rows that its filter rejects take no place among the top k."""
    guessed_width: int = 0
    """The width of the scripted embeddings, if the stack's real model may have another."""


def translated(
    statement: str, parameters: dict[str, Any], conditions: Conditions
) -> tuple[str, dict[str, Any]]:
    if created := _CREATE.match(statement):
        _record_index(created, parameters)
        return _NOTHING, parameters
    if (dropped := _DROP.match(statement)) and os.path.exists(_index_file(dropped[1])):
        os.remove(_index_file(dropped[1]))
        return _NOTHING, parameters
    if _AWAIT.match(statement):
        return _NOTHING, parameters
    parameters = dict(parameters)
    statement = _SET_VECTOR.sub(lambda call: _assignment(call[1], parameters), statement)
    statement = _SEARCH.sub(lambda call: _search(call, parameters, conditions), statement)
    # Neo4j scales a cosine to lie between 0 and 1.
    return _COSINE.sub(r"((1 + \g<0>) / 2)", statement), parameters


def _record_index(created: re.Match[str], parameters: dict[str, Any]) -> None:
    kind, name, if_new, pattern, labels, covered = created.groups()
    path = _index_file(_text_of(name, parameters) or name)
    if if_new.strip() and os.path.exists(path):
        return
    width = found[1] if (found := _DIMENSIONS.search(created.string)) else ""
    width = str(parameters.get(width.removeprefix("$"), width))
    index = _Index(
        kind.lower(),
        "Relationships" if "[" in pattern else "Nodes",
        labels,
        re.findall(r"\.(`[^`]+`|\w+)", covered),
        int(width) if width.isdecimal() else None,
        "euclidean" not in f"{created.string} {parameters}".lower(),
    )
    with tempfile.NamedTemporaryFile("w", delete=False) as file:
        json.dump(index, file)
    os.replace(file.name, path)


def _recorded_index(name: str) -> _Index | None:
    try:
        with open(_index_file(name)) as file:
            return _Index(*json.load(file))
    except FileNotFoundError:
        return None


def _index_file(name: str) -> str:
    """Returns where an index is recorded. All processes of a stack share its temporary folder."""
    return os.path.join(tempfile.gettempdir(), "index-" + quote(name.strip("`"), safe=""))


def _split(arguments: str) -> list[str]:
    parts = re.findall(r"""(?:"[^"]*"|'[^']*'|\([^()]*\)|\[[^]]*\]|\{[^}]*\}|[^,])+""", arguments)
    return [part.strip() for part in parts]


def _text_of(expression: str, parameters: dict[str, Any]) -> str | None:
    """Returns the value of a string literal or parameter, or None for any other expression."""
    if re.fullmatch(r""""[^"]*"|'[^']*'""", expression):
        return expression[1:-1]
    value = parameters.get(expression[1:]) if expression.startswith("$") else None
    return value if isinstance(value, str) else None


def _assignment(arguments: str, parameters: dict[str, Any]) -> str:
    owner, name, vector = _split(arguments)
    return f"SET {owner}.`{_text_of(name, parameters)}` = {vector} WITH *"


def _search(call: re.Match[str], parameters: dict[str, Any], conditions: Conditions) -> str:
    kind, target, (name, *rest) = call[1].lower(), call[2].title(), _split(call[3])
    columns = {each.split()[0].lower(): each.split()[-1] for each in call[4].split(",")}
    procedure = f"db.index.{kind}.query{target}"
    name = _text_of(name, parameters) or name
    index = _recorded_index(name)
    if not index or (index.kind, index.target) != (kind, target):
        reason = f"There is no such {kind} schema index: {name}"
        if index and index.kind == kind:
            reason = f"The '{name}' index cannot be queried for {target.lower()}."
        refusal = refusals.unless(procedure, {"false": json.dumps(reason, ensure_ascii=False)})
        nulls = ", ".join(f"_valid[1] AS {each}" for each in columns.values())
        return f"CALL (*) {{ {refusal} RETURN {nulls} }} WITH * "
    if kind == "vector":
        limit, vector = rest
        checks = refusals.unless(procedure, _vector_rules(index, limit, vector, conditions))
        stored, top = f"_hit.{index.properties[0]}", f"LIMIT {limit}"
        scoring = (
            f"WHERE size({stored}) = size({vector}) "
            f"WITH *, vector.similarity.cosine({stored}, {vector}) AS _score"
        )
    else:
        checks = refusals.unless_parsed(rest[0], target)
        options = dict(re.findall(r"(skip|limit)\s*:\s*([^,}]+)", "".join(rest[1:])))
        top = " ".join(f"{each} {options[each]}" for each in ("skip", "limit") if each in options)
        if (query := _text_of(rest[0], parameters)) is None:
            scoring = lucene.scoring_by_words(rest[0], index.properties)
        else:
            scoring = lucene.scoring(query, index.properties, parameters)
    hit = ", ".join(f"_hit AS {name}" for each, name in columns.items() if each != "score")
    score = columns.get("score", "_unused")
    pattern = f"(_hit:{index.labels})" if target == "Nodes" else f"()-[_hit:{index.labels}]->()"
    wanted = call[5] or "true"
    competing = _competing(wanted, conditions.rivals, parameters) if top else wanted
    # Scoring is slow, so rows that cannot compete go first, unless that depends on the score.
    needs_score = re.search(rf"\b{score}\b", competing)
    before, after = ("true", competing) if needs_score else (competing, "true")
    return (
        f"CALL (*) {{ {checks} MATCH {pattern} WITH *, {hit or '0 AS _none'} WHERE {before} "
        f"WITH * {scoring} WITH *, _score AS {score} "
        f"WHERE {after} WITH * ORDER BY _score DESC {top} WITH * WHERE {wanted} "
        f"RETURN {', '.join(columns.values())} }} WITH * "
    )


def _vector_rules(index: _Index, k: str, vector: str, conditions: Conditions) -> dict[str, str]:
    """Returns what Neo4j demands of a vector search, and its message for each."""
    rules = {f"{k} > 0": "\"'numberOfNearestNeighbours' must be positive\""}
    if index.dimensions:
        rules[f"size({vector}) IN {[index.dimensions, conditions.guessed_width or -1]}"] = (
            f"'Index query vector has ' + coalesce(size({vector}), 0) + "
            f"' dimensions, but indexed vectors have {index.dimensions}.'"
        )
    if index.is_cosine:
        rules[f"any(_part IN {vector} WHERE _part <> 0)"] = (
            "'Vector must only contain finite values, and have positive and finite l2-norm.'"
        )
    return rules


def _competing(wanted: str, rivals: list[str] | None, parameters: dict[str, Any]) -> str:
    """Returns the condition for a row to take one of the top k places."""
    if rivals is None:
        return "true"
    if not rivals:
        return wanted
    parameters["_rivals"] = rivals
    is_marked = "_hit[_key] IS :: STRING AND any(_word IN $_rivals WHERE _hit[_key] CONTAINS _word)"
    return f"({wanted}) OR any(_key IN keys(_hit) WHERE {is_marked})"
