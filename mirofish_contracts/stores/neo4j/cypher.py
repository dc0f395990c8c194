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

_FLAGS = re.IGNORECASE | re.DOTALL
_NOTHING = "UNWIND [] AS nothing RETURN nothing"
_ARGUMENTS = r"\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
_CREATE = re.compile(
    r"\s*CREATE\s+(?:FULLTEXT|VECTOR)\s+INDEX\s+(\S+)\s.*?FOR\s.*?:\s*([^)\]]+)"
    r".*?\sON\s*(?:EACH\s*)?(.*?)(?:OPTIONS|$)",
    _FLAGS,
)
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
_LUCENE_CLAUSE = re.compile(
    r"""([+\-!]?)(?:(\w+):)?("(?:\\.|[^"\\])*"|\((?:\\.|[^)\\])*\)|(?:\\.|[^\s()"\\])+)"""
)
# As in Lucene's standard analyzer, each ideograph is a word.
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+")


class _Clause(NamedTuple):
    sign: str
    """`+` if it must match, `-` if it must not."""
    field: str
    needles: list[str]
    """It matches a text that holds any of these."""


def translated(statement: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if created := _CREATE.match(statement):
        properties = re.findall(r"\.(`[^`]+`|\w+)", created[3])
        with tempfile.NamedTemporaryFile("w", delete=False) as file:
            json.dump([created[2], properties], file)
        os.replace(file.name, _index_file(created[1]))
        return _NOTHING, parameters
    if (dropped := _DROP.match(statement)) and os.path.exists(_index_file(dropped[1])):
        os.remove(_index_file(dropped[1]))
        return _NOTHING, parameters
    if _AWAIT.match(statement):
        return _NOTHING, parameters
    parameters = dict(parameters)
    statement = _SET_VECTOR.sub(lambda call: _assignment(call[1], parameters), statement)
    statement = _SEARCH.sub(lambda call: _search(call, parameters), statement)
    # Neo4j scales a cosine to lie between 0 and 1.
    return _COSINE.sub(r"((1 + \g<0>) / 2)", statement), parameters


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


def _search(call: re.Match[str], parameters: dict[str, Any]) -> str:
    kind, target, arguments, yielded, condition = call.groups()
    name, *rest = _split(arguments)
    try:
        with open(_index_file(_text_of(name, parameters) or name)) as file:
            labels, properties = json.load(file)
    except FileNotFoundError:
        return call[0]  # The database refuses it, as Neo4j would.
    if kind.lower() == "vector":
        limit, vector = rest
        scoring = (
            f"WHERE size(_hit.{properties[0]}) = size({vector}) "
            f"WITH *, vector.similarity.cosine(_hit.{properties[0]}, {vector}) AS _score"
        )
    else:
        option = re.search(r"limit\s*:\s*([^,}]+)", "".join(rest[1:]))
        limit = option[1] if option else ""
        scoring = _word_scoring(rest[0], properties, parameters)
    columns = {each.split()[0].lower(): each.split()[-1] for each in yielded.split(",")}
    named = [f"{'_score' if each == 'score' else '_hit'} AS {columns[each]}" for each in columns]
    pattern = f"(_hit:{labels})" if target.lower() == "nodes" else f"()-[_hit:{labels}]->()"
    # Neo4j limits before it filters, but here other scenarios' rows would fill the limit.
    return (
        f"CALL (*) {{ MATCH {pattern} {scoring} WITH *, {', '.join(named)} "
        f"WHERE {condition or 'true'} WITH * ORDER BY _score DESC {limit and f'LIMIT {limit}'} "
        f"RETURN {', '.join(columns.values())} }} WITH * "
    )


def _word_scoring(query: str, properties: list[str], parameters: dict[str, Any]) -> str:
    """Returns Cypher that scores by the number of the query's words, and then by a shorter text."""
    whole = _spaced(" + ' ' + ".join(f"coalesce(toStringOrNull(_hit.{p}), '')" for p in properties))
    if (text := _text_of(query, parameters)) is None:
        needles = f"[_word IN split(trim({_spaced(query)}), ' ') | ' ' + _word + ' ']"
        counts = [("", f"size([_needle IN {needles} WHERE _text CONTAINS _needle])")]
    else:
        counts = []
        for sign, field, words in _clauses(text):
            name = f"_needles{len(parameters)}"
            parameters[name] = words
            where = _spaced(f"coalesce(toStringOrNull(_hit.{field}), '')") if field else "_text"
            counts.append((sign, f"size([_needle IN ${name} WHERE {where} CONTAINS _needle])"))
    conditions = [f"{count} {'>' if sign == '+' else '='} 0" for sign, count in counts if sign]
    found = " + ".join(count for sign, count in counts if sign != "-") or "0"
    return (
        f"WITH *, {whole} AS _text WHERE {' AND '.join(conditions) or 'true'} "
        f"WITH *, {found} AS _found WHERE _found > 0 "
        "WITH *, _found + 1.0 / size(_text) AS _score"
    )


def _spaced(text: str) -> str:
    """Returns Cypher for the text's words in lower case, with one space on both sides of each."""
    apart = rf"text.regexReplace(toLower({text}), '(\\p{{IsHan}})', ' $1 ')"
    return rf"text.regexReplace(' ' + {apart} + ' ', '[^\\p{{L}}\\p{{N}}_]+', ' ')"


def _clauses(query: str) -> list[_Clause]:
    """Parses Lucene's terms, phrases, prefixes, fields and operators. A group matches any word."""
    clauses: list[_Clause] = []
    pending = ""
    for sign, field, body in _LUCENE_CLAUSE.findall(query):
        if body in ("AND", "&&") and clauses:
            clauses[-1], pending = clauses[-1]._replace(sign=clauses[-1].sign or "+"), "+"
        elif body == "NOT":
            pending = "-"
        elif body not in ("OR", "||"):
            words = _WORD.findall(re.sub(r"\\(.)", r"\1", body).lower())
            ending = "" if re.search(r"(?<!\\)\*$", body) else " "
            phrases = [" ".join(words)] if body.startswith('"') else words
            if words:
                needles = [f" {each}{ending}" for each in dict.fromkeys(phrases)]
                clauses.append(_Clause(sign.replace("!", "-") or pending, field, needles))
            pending = ""
    plain = [each for each in clauses if not (each.sign or each.field)]
    optional = _Clause("", "", list(dict.fromkeys(word for each in plain for word in each.needles)))
    return [optional, *(each for each in clauses if each.sign or each.field)]
