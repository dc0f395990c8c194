"""Finds the parts of a page that a screenshot must not show, in Chromium's snapshot of its DOM.

The snapshot reaches into closed shadow roots, frames and generated content, and changes nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from mirofish_contracts.core.redaction import MASK, redact

Box = tuple[float, ...]
"""Left, top, width and height in the viewport."""

SNAPSHOT_OPTIONS = {"computedStyles": ["background-image"]}
# What these show cannot be read as text.
_PICTURES = ("CANVAS", "IMG", "IMAGE", "VIDEO", "EMBED", "OBJECT")
_NEVER_SHOWN = ("SCRIPT", "STYLE", "TITLE", "NOSCRIPT")
_SHOWN_ATTRIBUTES = ("placeholder", "alt", "label", "value")
_TEXT_NODE = 3


@dataclass(frozen=True)
class _Piece:
    text: str
    box: Box | None
    """None where it is not known where the text would show."""


def boxes_to_cover(snapshot: dict[str, Any]) -> set[Box] | None:
    """None if the page holds a secret whose position is not known."""
    strings, boxes = snapshot["strings"], set[Box | None]()
    for number, document in enumerate(snapshot["documents"]):
        page = _Document(document, strings)
        found = set(page.pictures())
        written = list(page.written())
        # A secret may be whole only without the hidden text, or only as the styles draw it.
        for pieces in (written, [each for each in written if each.box], list(page.drawn())):
            found |= {pieces[index].box for index in secret_parts([e.text for e in pieces])}
        # A frame has coordinates of its own.
        boxes |= {None} if number and found else found
    return None if None in boxes else {box for box in boxes if box}


def secret_parts(texts: list[str]) -> set[int]:
    """The indexes of the texts that hold a secret, or a part of one that runs through several."""
    found = set()
    for gap in ("", " "):
        parts = [text.strip() + gap for text in texts]
        safe, start = _unmasked("".join(parts)), 0
        for index, part in enumerate(parts):
            if not all(safe[start : start + len(part) - len(gap)]):
                found.add(index)
            start += len(part)
    return found


def _unmasked(text: str) -> bytearray:
    """For each character, whether `redact` surely keeps it."""
    text = text.replace(MASK, " " * len(MASK))
    if (redacted := redact(text)) == text:
        return bytearray(b"\1" * len(text))
    kept, safe = redacted.split(MASK), bytearray(len(text))
    # A kept run may also occur inside a secret. It counts if it lies alike seen from both ends.
    from_the_end = reversed(list(_positions(text[::-1], [each[::-1] for each in reversed(kept)])))
    for run, first, mirrored in zip(kept, _positions(text, kept), from_the_end, strict=True):
        if first >= 0 and first + len(run) + mirrored == len(text):
            safe[first : first + len(run)] = b"\1" * len(run)
    return safe


def _positions(text: str, runs: list[str]) -> Iterator[int]:
    """Where each run is, as early as can be. The last one ends the text."""
    at = 0
    for run in runs[:-1]:
        yield (found := text.find(run, at))
        at = max(at, found + len(run))
    yield len(text) - len(runs[-1])


class _Document:
    def __init__(self, document: dict[str, Any], strings: list[str]) -> None:
        self._nodes, self._layout = document["nodes"], document["layout"]
        # The index -1 stands for no text.
        self._strings = [*strings, ""]
        self._names = [self._strings[each].upper() for each in self._nodes["nodeName"]]
        x, y = document.get("scrollOffsetX", 0), document.get("scrollOffsetY", 0)
        self._bounds: list[Box] = [
            (left - x, top - y, width, height)
            for left, top, width, height in self._layout["bounds"]
        ]
        self._boxes = dict(zip(self._layout["nodeIndex"], self._bounds, strict=True))

    def pictures(self) -> Iterator[Box | None]:
        return (box for node, box in self._boxes.items() if self._names[node] in _PICTURES)

    def written(self) -> Iterator[_Piece]:
        """Text nodes and the contents of fields, in the document's order."""
        nodes, strings = self._nodes, self._strings
        values = {
            node: strings[value]
            for kind in ("inputValue", "textValue")
            for node, value in zip(nodes[kind]["index"], nodes[kind]["value"], strict=True)
        }
        for node, parent in enumerate(nodes["parentIndex"]):
            box = self._boxes.get(node)
            if nodes["nodeType"][node] == _TEXT_NODE and self._names[parent] not in _NEVER_SHOWN:
                yield _Piece(strings[nodes["nodeValue"][node]], box)
            attributes = [strings[each] for each in nodes["attributes"][node]]
            shown = dict(zip(attributes[::2], attributes[1::2], strict=True))
            shown |= {"value": values[node]} if node in values else {}
            yield from (_Piece(shown[name], box) for name in _SHOWN_ATTRIBUTES if name in shown)

    def drawn(self) -> Iterator[_Piece]:
        """Text as it is laid out, with generated content, and the addresses of backgrounds."""
        layout, strings = self._layout, self._strings
        for text, styles, box in zip(layout["text"], layout["styles"], self._bounds, strict=True):
            yield _Piece(strings[text], box)
            yield from (_Piece(unquote(strings[e]), box) for e in styles if "url(" in strings[e])
