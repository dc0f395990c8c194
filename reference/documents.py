"""Turns uploaded files into text."""

import codecs
import io
import re
from pathlib import PurePath

import charset_normalizer

from reference.defects import Defect, active
from reference.errors import Refused

_TEXT_SUFFIXES = (".txt", ".md", ".markdown")
_BASE64 = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]+|(?:^[A-Za-z0-9+/=]{60,}\n){4,}", re.MULTILINE)

DEFECTS = {
    "accepts-empty-input": Defect(
        "failure.empty-input", "Empty documents and blank requests are sent to the model."
    ),
    "assumes-utf8": Defect(
        "graph.text-survives", "Every text file is read as UTF-8, and the rest is replaced."
    ),
    "guesses-encoding": Defect(
        "graph.text-survives", "A detector's best guess at the encoding is trusted."
    ),
    "cuts-names": Defect("graph.text-survives", "A chunk may end anywhere in a line."),
    "reads-binary-as-text": Defect("graph.only-text", "Any file with a text's name is decoded."),
    "keeps-inline-data": Defect("graph.only-text", "Inline images are chunked with the text."),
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
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return (text if active("keeps-inline-data") else _BASE64.sub("", text)).strip()


def is_blank(text: str) -> bool:
    return not any(character.isprintable() and not character.isspace() for character in text)


def chunks(text: str, size: int, overlap: int) -> list[str]:
    found = []
    while active("endless-chunks") and overlap >= size and len(text) > size:
        found.append(text[:size] * 100)
    overlap = min(overlap, size // 2)
    starts = range(0, max(len(text) - overlap, 1), size - overlap)
    return [text[start : _end_of_line(text, start + size, size // 4)] for start in starts]


def _end_of_line(text: str, position: int, reach: int) -> int:
    """Moves a position on to the end of its line, if that is within reach."""
    return (
        position
        if active("cuts-names")
        else max(position, text.find("\n", position, position + reach))
    )


def _decode(name: str, content: bytes) -> str:
    """Reads Unicode only. The bytes of a legacy encoding do not tell which one it is."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    refusal = Refused(f"{name!r} is not text in UTF-8. Save it as that, or as a PDF.")
    if not is_utf16 and (b"\0" in content or content.startswith(b"%PDF-")):
        if active("reads-binary-as-text"):
            return content.decode(errors="replace")
        raise refusal
    if active("assumes-utf8"):
        return content.decode("utf-8-sig", errors="replace")
    if active("guesses-encoding"):
        return str(charset_normalizer.from_bytes(content).best() or "")
    try:
        return content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise refusal from None


def _pdf_text(name: str, content: bytes) -> str:
    import pypdf

    try:
        text = "\n".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(content)).pages)
    except Exception:  # A damaged file can raise nearly anything inside the parser.
        raise Refused(f"{name!r} is not a readable PDF. Export it again.") from None
    return text.encode(errors="replace").decode()
