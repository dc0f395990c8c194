"""Flattens an answer to cells: each value with its field, its row and its owner."""

import csv
import io
import json
import re
from collections import defaultdict
from contextlib import suppress
from html.parser import HTMLParser
from typing import Any, NamedTuple

from mirofish_contracts.behaviour.stable import Names, is_random
from mirofish_contracts.core.history import Exchange
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.pipeline.canaries import canaries_in
from mirofish_contracts.pipeline.parameters import AGENT_NUMBER
from mirofish_contracts.pipeline.views import PLATFORMS

BODY = "the body"
_NUMBERED_KEY = re.compile(r"([a-z]+_)?(\d+)")
_OWNER_FIELDS = ("agent_id", "user_id", "poster_agent_id", "author_id")
_NAME_FIELD = re.compile(r"(?!target|to_)\w*(name|author|agent|user|source)")
_ROW_LABELS = ("round_num", "action_type", "action", "section_index", "tool_name")
_WHOLE_NUMBER = re.compile(r"-?\d{1,15}")


class Row(NamedTuple):
    """The nearest object in a list, and whose it is."""

    name: str = ""
    owner: int | None = None
    """The number of a resident."""
    platform: str = ""


class Cell(NamedTuple):
    field: str
    """A path such as `data.posts[].content`."""
    value: Any
    """Text is without ids and times, and an agent's number is its resident's name."""
    row: Row = Row()
    is_random: bool = False
    raw: Any = None
    """The value as it came."""


class Table:
    def __init__(self, content: Any, names: Names) -> None:
        self._names = names
        self.cells: list[Cell] = []
        self.lists: dict[str, list[Any]] = defaultdict(list)
        """The items of the lists at each field, as they came."""
        self.rows: dict[str, list[str]] = defaultdict(list)
        """The names of those items that are objects."""
        self._add(content, "", Row(), "")

    def _add(self, node: Any, field: str, row: Row, key: str) -> None:
        if isinstance(node, dict):
            row = self._row_of(node, row, is_item=field.endswith(("[]", "*")))
            if field.endswith("[]"):
                self.rows[field[:-2]].append(row.name)
            for name, value in node.items():
                inner, label = row, self._names.stable(name)
                if numbered := _NUMBERED_KEY.fullmatch(name):
                    label = f"{numbered[1] or ''}*"
                    if (platform := label[:-2]) in PLATFORMS:
                        inner = Row(row.name, self._names.residents.get(numbered[2]), platform)
                elif "Resident" in label or "ID" in label.split("_"):
                    label, inner = "*", Row(label, first_entity_number(name))
                self._add(value, f"{field}.{label}".lstrip("."), inner, name)
        elif isinstance(node, list):
            self.lists[field or BODY] += node
            for item in node:
                self._add(item, f"{field or BODY}[]", row, key)
        elif (resident := self._resident(key, node)) is not None:
            self.cells.append(Cell(field, f"Resident{resident}", row, raw=node))
        else:
            value = self._names.stable(node) if isinstance(node, str) else node
            self.cells.append(Cell(field or BODY, value, row, is_random(key, node), node))

    def _resident(self, key: str, value: Any) -> int | None:
        is_agent = (AGENT_NUMBER.fullmatch(key) or key == "active_agents") and type(value) is int
        return self._names.residents.get(str(value)) if is_agent else None

    def _row_of(self, node: dict[str, Any], outer: Row, *, is_item: bool) -> Row:
        numbers = (self._resident(key, node.get(key)) for key in _OWNER_FIELDS)
        named = (v for k, v in node.items() if isinstance(v, str) and _NAME_FIELD.fullmatch(k))
        owners = (outer.owner if not is_item or outer.platform else None,)
        found = (*owners, *numbers, *map(first_entity_number, named), outer.owner)
        owner = next((each for each in found if each is not None), None)
        platform = node["platform"] if node.get("platform") in PLATFORMS else outer.platform
        if not is_item:
            return Row(outer.name, owner, platform)
        words = [f"{key} {node[key]}" for key in _ROW_LABELS if node.get(key) is not None]
        texts = [self._names.stable(each) for each in node.values() if isinstance(each, str)]
        parts = [outer.name or platform, "" if owner is None else f"Resident{owner}", *words]
        parts += canaries_in(texts)[:1] if owner is None or "content" in node else []
        return Row(", ".join(dict.fromkeys(filter(None, parts))), owner, platform)


def content_of(answer: Exchange) -> Any:
    """The answer's body. A CSV or JSON Lines file gives its rows, and HTML its text."""
    body = answer.body
    if isinstance(body, str) and "html" in answer.content_type:
        parser, texts = HTMLParser(), list[str]()
        parser.handle_data = texts.append  # type: ignore[method-assign, assignment]
        with suppress(AssertionError):  # Raised for a broken marked section.
            parser.feed(body)
            parser.close()
        return " ".join(texts)
    with suppress(ValueError, csv.Error, RecursionError):
        if isinstance(body, str) and "csv" in answer.content_type:
            reader = csv.DictReader(io.StringIO(body.lstrip("\ufeff"), newline=""), restkey="extra")
            return [{key: _typed(value) for key, value in row.items()} for row in reader]
        if isinstance(body, str) and body.startswith("{"):
            return [json.loads(line) for line in body.splitlines() if line]
    return body


def _typed(value: Any) -> Any:
    return int(value) if isinstance(value, str) and _WHOLE_NUMBER.fullmatch(value) else value
