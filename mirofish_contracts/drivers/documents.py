"""Turns a document into the bytes of the file that a user uploads."""

import base64
import gzip
import html
import io
import random
import struct
import textwrap
import zipfile
import zlib
from collections.abc import Callable

from mirofish_contracts.core.scenario import DataKind, Document, EmbeddedData
from mirofish_contracts.core.script import MARKER

_PAGE_LINES = 45
_IMAGE_WIDTH = 64
_OPEN_XML = "http://schemas.openxmlformats.org"
_DATA_MARKUP: dict[DataKind, str] = {
    "Markdown image": "![Map](data:image/png;base64,{line})",
    "Markdown reference": "![Map][image1]\n\n[image1]: <data:image/png;base64,{line}>",
    "HTML image": '<img alt="Map" src="data:image/png;base64,{line}">',
    "base64 block": "Content-Type: image/png\nContent-Transfer-Encoding: base64\n\n{block}",
}


def saved_bytes(document: Document, marker: str) -> bytes:
    text = document.text.replace(MARKER, marker)
    if document.embedded:
        text = _with_data(text, document.embedded)
    if write := _WRITERS.get(document.encoding):
        return write(text)
    return text.replace("\n", document.newline).encode(document.encoding)


def _with_data(text: str, data: EmbeddedData) -> str:
    image, lines = _png("", data.size), text.split("\n")
    line, block = base64.b64encode(image).decode(), base64.encodebytes(image).decode()
    markup = _DATA_MARKUP[data.kind].format(line=line, block=block)
    return "\n".join([*lines[: data.line], "", markup, "", *lines[data.line :]])


def _png(comment: str, size: int = 1024) -> bytes:
    """Returns a grey image of noise, which keeps its size when it is compressed."""
    noise, height = random.Random(size), max(1, size // _IMAGE_WIDTH)
    pixels = b"".join(b"\0" + noise.randbytes(_IMAGE_WIDTH) for _ in range(height))
    chunks = (
        b"IHDR" + struct.pack(">IIB4x", _IMAGE_WIDTH, height, 8),
        b"iTXtComment\0\1\0\0\0" + zlib.compress(comment.encode()),
        b"IDAT" + zlib.compress(pixels),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in chunks
    )


def _zip(members: dict[str, str]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            # A `ZipInfo` has a fixed date, so the bytes are the same in every run.
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _docx(text: str) -> bytes:
    body = "".join(f"<p><r><t>{html.escape(line)}</t></r></p>" for line in text.split("\n"))
    return _zip(
        {
            "[Content_Types].xml": f'<Types xmlns="{_OPEN_XML}/package/2006/content-types">'
            '<Default Extension="rels" '
            'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            '<Override PartName="/word/document.xml" ContentType="application/'
            'vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"/></Types>',
            "_rels/.rels": f'<Relationships xmlns="{_OPEN_XML}/package/2006/relationships">'
            '<Relationship Id="rId1" Target="word/document.xml" '
            f'Type="{_OPEN_XML}/officeDocument/2006/relationships/officeDocument"/>'
            "</Relationships>",
            "word/document.xml": f'<document xmlns="{_OPEN_XML}/wordprocessingml/2006/main">'
            f"<body>{body}</body></document>",
        }
    )


def _executable(text: str) -> bytes:
    """Returns the header of an x86-64 ELF file, followed by data. It has no code to run."""
    header = struct.pack("<4s3B9xHHI28xH10x", b"\x7fELF", 2, 1, 1, 2, 62, 1, 64)
    return header + zlib.compress(text.encode())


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


_WRITERS: dict[str, Callable[[str], bytes]] = {
    "pdf": _pdf,
    "zip": lambda text: _zip({"notes.txt": text}),
    "docx": _docx,
    "gzip": lambda text: gzip.compress(text.encode(), mtime=0),
    "png": _png,
    "executable": _executable,
}
