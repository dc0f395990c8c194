"""Finds the parts of a page that a screenshot must not show, in Chromium's snapshot of its DOM.

The snapshot reaches into closed shadow roots, frames and generated content, and changes nothing.
"""

from collections.abc import Iterator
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


def boxes_to_cover(snapshot: dict[str, Any]) -> set[Box] | None:
    """Returns the boxes of all secrets and pictures, or None if a secret's position is unknown."""
    strings, boxes = [*snapshot["strings"], ""], set[Box | None]()  # The index -1 means no text.
    for number, document in enumerate(snapshot["documents"]):
        found = set(_boxes_in(document, strings))
        # A frame, which is any document but the first, has coordinates of its own.
        boxes |= {None} if number and found else found
    return None if None in boxes else {box for box in boxes if box}


def _boxes_in(document: dict[str, Any], strings: list[str]) -> Iterator[Box | None]:
    nodes, layout = document["nodes"], document["layout"]
    x, y = document.get("scrollOffsetX", 0), document.get("scrollOffsetY", 0)
    bounds = [(left - x, top - y, width, height) for left, top, width, height in layout["bounds"]]
    box_of = dict(zip(layout["nodeIndex"], bounds, strict=True))
    tags = [strings[each].upper() for each in nodes["nodeName"]]
    yield from (box for node, box in box_of.items() if tags[node] in _PICTURES)

    written = [(text, box_of.get(node)) for node, text in _node_texts(nodes, tags, strings)]
    drawn = []  # Text as it is laid out, with generated content and the addresses of backgrounds.
    for text, styles, box in zip(layout["text"], layout["styles"], bounds, strict=True):
        drawn.append((strings[text], box))
        drawn += [(unquote(strings[each]), box) for each in styles if "url(" in strings[each]]
    # A secret may be whole only without the hidden text, or only as the styles draw it.
    for pieces in (written, [(text, box) for text, box in written if box], drawn):
        yield from (pieces[index][1] for index in secret_parts([text for text, _ in pieces]))


def _node_texts(nodes: Any, tags: list[str], strings: list[str]) -> Iterator[tuple[int, str]]:
    """Yields the text nodes and the contents of fields, in document order, with their node."""
    values = {
        node: strings[value]
        for kind in ("inputValue", "textValue")
        for node, value in zip(nodes[kind]["index"], nodes[kind]["value"], strict=True)
    }
    for node, parent in enumerate(nodes["parentIndex"]):
        if nodes["nodeType"][node] == _TEXT_NODE and tags[parent] not in _NEVER_SHOWN:
            yield node, strings[nodes["nodeValue"][node]]
        attributes = [strings[each] for each in nodes["attributes"][node]]
        shown = dict(zip(attributes[::2], attributes[1::2], strict=True))
        shown |= {"value": values[node]} if node in values else {}
        yield from ((node, shown[name]) for name in _SHOWN_ATTRIBUTES if name in shown)


def secret_parts(texts: list[str]) -> set[int]:
    """Returns the indexes of the texts that hold a secret, or a part of one that spans several."""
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
    """Returns, for each character, whether `redact` certainly keeps it."""
    text = text.replace(MASK, " " * len(MASK))
    if (redacted := redact(text)) == text:
        return bytearray(b"\1" * len(text))
    kept, safe = redacted.split(MASK), bytearray(len(text))
    # Kept text may also occur in a secret. It is safe if searches from both ends agree on it.
    from_the_end = reversed(list(_positions(text[::-1], [each[::-1] for each in reversed(kept)])))
    for run, first, mirrored in zip(kept, _positions(text, kept), from_the_end, strict=True):
        if first >= 0 and first + len(run) + mirrored == len(text):
            safe[first : first + len(run)] = b"\1" * len(run)
    return safe


def _positions(text: str, runs: list[str]) -> Iterator[int]:
    """Yields the earliest position of each run, in order. The last run ends the text."""
    at = 0
    for run in runs[:-1]:
        yield (found := text.find(run, at))
        at = max(at, found + len(run))
    yield len(text) - len(runs[-1])
