"""Turns uploaded files into text."""

import io
from pathlib import PurePath

import charset_normalizer

from reference.defects import Defect, active
from reference.errors import Refused

_TEXT_SUFFIXES = (".txt", ".md", ".markdown")
# The detector confuses common encodings with rare ones unless it is told what to expect.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_ENCODINGS += ["gb18030", "big5", "cp932", "cp1251", "cp1252"]

DEFECTS = {
    "accepts-empty-input": Defect(
        "failure.empty-input", "Empty documents and blank requests are sent to the model."
    ),
    "assumes-utf8": Defect(
        "graph.text-survives", "Every text file is read as UTF-8, and the rest is replaced."
    ),
    "endless-chunks": Defect("failure.work-ends", "An overlap of a whole chunk never advances."),
}


def text_of(name: str, content: bytes) -> str:
    suffix = PurePath(name).suffix.lower()
    if suffix == ".pdf":
        text = _pdf_text(name, content)
    elif suffix in _TEXT_SUFFIXES:
        text = _decode(name, content)
    else:
        raise Refused(f"{name!r} is not a PDF, Markdown or text file. Upload one of those.")
    if is_blank(text) and not active("accepts-empty-input"):
        raise Refused(f"{name!r} holds no text. Upload a document that has some.")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def is_blank(text: str) -> bool:
    return not any(character.isprintable() and not character.isspace() for character in text)


def chunks(text: str, size: int, overlap: int) -> list[str]:
    found = []
    while active("endless-chunks") and overlap >= size and len(text) > size:
        found.append(text[:size] * 100)
    overlap = min(overlap, size // 2)
    starts = range(0, max(len(text) - overlap, 1), size - overlap)
    return [text[start : start + size] for start in starts]


def _decode(name: str, content: bytes) -> str:
    if active("assumes-utf8"):
        return content.decode("utf-8-sig", errors="replace")
    best = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()
    if best is None:
        raise Refused(f"The encoding of {name!r} is unknown. Save it as UTF-8.")
    return str(best)


def _pdf_text(name: str, content: bytes) -> str:
    import pypdf

    try:
        text = "\n".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages)
    except Exception:  # A damaged file can raise nearly anything inside the parser.
        raise Refused(f"{name!r} is not a readable PDF. Export it again.") from None
    return text.encode(errors="replace").decode()
