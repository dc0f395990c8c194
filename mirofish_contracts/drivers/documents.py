"""Turns a document into the bytes of the file that a user uploads."""

import textwrap
import zlib

from mirofish_contracts.core.scenario import Document
from mirofish_contracts.core.script import MARKER

_PAGE_LINES = 45


def saved_bytes(document: Document, marker: str) -> bytes:
    text = document.text.replace(MARKER, marker)
    if document.encoding == "pdf":
        return _pdf(text)
    return text.replace("\n", document.newline).encode(document.encoding)


def _pdf(text: str) -> bytes:
    """Returns a PDF in Helvetica, so only for Western European text. It has at least one page."""
    lines = [line for paragraph in text.split("\n") for line in textwrap.wrap(paragraph, 85)]
    pages = [lines[at : at + _PAGE_LINES] for at in range(0, len(lines), _PAGE_LINES)] or [[]]
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>".encode(),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for page in pages:
        shown = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in page)
        # At level 0, the file's size is the same for every marker.
        stream = zlib.compress(f"BT /F1 11 Tf 15 TL 50 790 Td {shown} ET".encode(), level=0)
        objects.append(
            b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents %d 0 R "
            b"/Resources << /Font << /F1 3 0 R >> >> >>" % (len(objects) + 2)
        )
        objects.append(
            b"<< /Length %d /Filter /FlateDecode >>\nstream\n%s\nendstream" % (len(stream), stream)
        )
    file, offsets = b"%PDF-1.4\n", b""
    for number, content in enumerate(objects, start=1):
        offsets += b"%010d 00000 n \n" % len(file)
        file += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    size = len(objects) + 1
    table = b"xref\n0 %d\n0000000000 65535 f \n%s" % (size, offsets)
    trailer = b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (size, len(file))
    return file + table + trailer
