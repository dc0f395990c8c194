"""Translates a Lucene query into Cypher that scores a row, `_hit`, by scanning its text.

It never refuses a query: the real Lucene, inside the database, has checked the syntax before.
This runs in the stack's Python, so it imports only the standard library.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_TERM = r'(?:\\.|[^\s()"\\:^~!/\[\]{}])+'
_TOKEN = re.compile(
    rf"(?P<field>(?![+-]){_TERM})\s*:|(?P<ignored>[~^][\d.]*|[+\-!]\s)|(?P<sign>[+\-!])"
    rf'|(?P<body>[()]|"(?:\\.|[^"\\])*"|/(?:\\.|[^/\\])*/|[\[{{][^\]}}]*.|{_TERM})',
    re.DOTALL,
)
# As in Lucene's standard analyzer, each ideograph is a word.
_WORD = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+")


class _Words(NamedTuple):
    field: str
    needles: list[str]
    """It matches a text that holds any of these."""


class _Clause(NamedTuple):
    sign: str
    """`+` if it must match, `-` if it must not."""
    query: "_Words | list[_Clause]"


def scoring(query: str, properties: list[str], parameters: dict[str, Any]) -> str:
    """Returns Cypher that keeps the matching rows, with a `_score`. It adds to the parameters."""
    steps: list[str] = []

    def count(part: "_Words | list[_Clause]") -> str:
        if isinstance(part, _Words):
            name = f"_needles{len(parameters)}"
            parameters[name] = part.needles
            if part.field and part.field not in properties:
                return "0"
            text = _text_of([part.field]) if part.field else "_text"
            return f"size([_needle IN ${name} WHERE {text} CONTAINS _needle])"
        counts = [(each.sign, count(each.query)) for each in _merged(part)]
        tests = [f"{each} {'>' if sign == '+' else '='} 0" for sign, each in counts if sign]
        total = " + ".join(each for sign, each in counts if sign != "-") or "0"
        name = f"_group{len(steps)}"
        steps.append(
            f"WITH *, CASE WHEN {' AND '.join(tests) or 'true'} THEN {total} ELSE 0 END AS {name}"
        )
        return name

    found = count(_group(_TOKEN.finditer(query), ""))
    return _ranked(properties, " ".join(steps), found)


def scoring_by_words(expression: str, properties: list[str]) -> str:
    """Like `scoring`, for a query that only the database knows. Its operators count as words."""
    needles = f"[_word IN split(trim({_spaced(expression)}), ' ') | ' ' + _word + ' ']"
    return _ranked(properties, "", f"size([_needle IN {needles} WHERE _text CONTAINS _needle])")


def _ranked(properties: list[str], steps: str, found: str) -> str:
    """Scores by the number of words found, and then by a shorter text."""
    return (
        f"WITH *, {_text_of(properties)} AS _text {steps} WITH *, {found} AS _found "
        "WHERE _found > 0 WITH *, _found + 1.0 / size(_text) AS _score"
    )


def _text_of(properties: list[str]) -> str:
    return _spaced(" + ' ' + ".join(f"coalesce(toStringOrNull(_hit.{p}), '')" for p in properties))


def _spaced(text: str) -> str:
    """Returns Cypher for the text's words in lower case, with one space on both sides of each."""
    apart = rf"text.regexReplace(toLower({text}), '(\\p{{IsHan}})', ' $1 ')"
    return rf"text.regexReplace(' ' + {apart} + ' ', '[^\\p{{L}}\\p{{N}}_]+', ' ')"


def _group(tokens: Iterator[re.Match[str]], outer_field: str) -> list[_Clause]:
    """Reads clauses up to a closing bracket. AND makes both of its neighbours required."""
    clauses: list[_Clause] = []
    sign, field = "", outer_field
    for token in tokens:
        if (body := token["body"]) == ")":
            break
        if token["field"]:
            field = token["field"].strip("*")
        elif token["sign"] or body == "NOT":
            sign = "+" if token["sign"] == "+" else "-"
        elif body in ("AND", "&&"):
            sign = "+"
            clauses[-1:] = [last._replace(sign=last.sign or "+") for last in clauses[-1:]]
        elif body and body not in ("OR", "||"):
            if query := _group(tokens, field) if body == "(" else _words(body, field):
                clauses.append(_Clause(sign, query))
            sign, field = "", outer_field
    return clauses


def _words(body: str, field: str) -> _Words | None:
    """Returns what a term or a phrase looks for. Lucene drops one that has no word."""
    if body == "*":
        return _Words(field, [" "])
    words = _WORD.findall(re.sub(r"\\(.)", r"\1", body).lower())
    start = "" if body.startswith("*") else " "
    end = "" if re.search(r"(?<!\\)\*$", body) else " "
    phrases = [" ".join(words)] if body.startswith('"') else words
    return _Words(field, [start + each + end for each in dict.fromkeys(phrases)]) if words else None


def _merged(clauses: list[_Clause]) -> list[_Clause]:
    """Joins the optional words, so that a long question makes a short statement."""
    needles, others = list[str](), []
    for each in clauses:
        if not each.sign and isinstance(each.query, _Words) and not each.query.field:
            needles += each.query.needles
        else:
            others.append(each)
    return [_Clause("", _Words("", list(dict.fromkeys(needles)))), *others]
