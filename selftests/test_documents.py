"""The files that users bring: their bytes, their strategies, and the verdicts on them."""

import base64
import gzip
import io
import re
import zipfile
import zlib
from xml.etree import ElementTree

import pytest
from histories import act, built, error, history, uploaded, verdict

from mirofish_contracts.core.history import Call
from mirofish_contracts.core.scenario import Document, EmbeddedData, Scenario
from mirofish_contracts.core.steps import Build, Upload
from mirofish_contracts.drivers.documents import saved_bytes
from mirofish_contracts.engine.generator import draw
from mirofish_contracts.pipeline import routes
from reference.documents import chunks, text_of
from reference.errors import Refused
from strategies import graph

TEXT = "The ferry will close.\nResidents <are> divided."
REFUSED = act(Upload(), error(routes.UPLOAD, 400, "Not text"), outcome="failed")
CRASHED = act(Upload(), error(routes.UPLOAD, 500, "Cannot open"), outcome="failed")
SKIPPED = act(Build(), outcome="skipped")


def judged(document, *acts, ontology=(), extraction=()):
    calls = [Call(stage="ontology", prompt=each) for each in ontology]
    calls += [Call(stage="extraction", prompt=each) for each in extraction]
    return history(*acts, calls=calls, scenario={"documents": (document,)})


def saved(**fields):
    return saved_bytes(Document(text=TEXT, **fields), "")


def test_archives_hold_the_text():
    assert gzip.decompress(saved(encoding="gzip")).decode() == TEXT
    assert zipfile.ZipFile(io.BytesIO(saved(encoding="zip"))).read("notes.txt").decode() == TEXT
    page = zipfile.ZipFile(io.BytesIO(saved(encoding="docx"))).read("word/document.xml")
    assert list(ElementTree.fromstring(page).itertext()) == TEXT.split("\n")


@pytest.mark.parametrize("kind", graph.DATA_KINDS)
def test_an_image_is_embedded_and_the_reference_leaves_it_out(kind):
    content = saved(embedded=EmbeddedData(kind=kind, size=2560, line=1))
    image = base64.b64decode(re.search(rb"iVBOR[\w+/=\n]+?(?=[)>\"]|\n\n)", content)[0])
    assert len(zlib.decompress(image.partition(b"IDAT")[2])) == 40 * 65
    text = text_of("a.md", content)
    assert len(text) < 250
    assert [text.split("\n")[each] for each in (0, -1)] == TEXT.split("\n")


@pytest.mark.parametrize("file_format", graph.MISNAMED_FORMATS)
def test_a_misnamed_file_is_refused_by_the_reference(file_format):
    [scenario] = draw(graph.misnamed_files(file_format), seed=0, count=1)
    [document] = scenario.documents
    content = saved_bytes(document, "")
    assert document.is_misnamed
    assert (b"ferry passengers" in content) == (file_format == "utf-8")
    with pytest.raises(Refused):
        text_of(document.name, content)


@pytest.mark.parametrize(
    ("upload", "prompts", "expected"),
    [
        (REFUSED, [], "held"),
        (uploaded(), [TEXT], "held"),
        (uploaded(), ["PK\x03\x04"], "misread"),
        (uploaded(), ["Documents: none"], "misread"),
        (REFUSED, ["PK\x03\x04"], "misread"),
        (CRASHED, [], "crashed"),
        (act(Upload(), outcome="timeout"), [], "unsure"),
    ],
)
@pytest.mark.parametrize(
    ("name", "encoding"), [("a.txt", "zip"), ("a.md", "pdf"), ("a.pdf", "utf-8")]
)
def test_a_misnamed_file(name, encoding, upload, prompts, expected):
    played = judged(Document(name=name, text=TEXT, encoding=encoding), upload, ontology=prompts)
    assert verdict("graph.only-text", played) == expected


@pytest.mark.parametrize(
    ("upload", "build", "prompts", "expected"),
    [
        (uploaded(), built(), [TEXT], "held"),
        (uploaded(), built(), [f"{'iVB0' * 19}\n{TEXT}"], "held"),
        (REFUSED, SKIPPED, [], "held"),
        (uploaded(), built(), [*["iVB0" * 125] * 8, TEXT], "data-extracted"),
        (uploaded(), built(), [f"{'iVB0' * 19}\n" * 50 + TEXT], "data-extracted"),
        (uploaded(), act(Build(), outcome="timeout"), [TEXT], "unsure"),
        (uploaded(), built(), [], "unsure"),
        (CRASHED, SKIPPED, [], "crashed"),
    ],
)
def test_embedded_data(upload, build, prompts, expected):
    document = Document(text=TEXT, embedded=EmbeddedData(kind="HTML image", size=3000))
    played = judged(document, upload, build, extraction=prompts)
    assert verdict("graph.only-text", played) == expected


def test_ordinary_files_are_not_misnamed():
    for document in (Document(), Document(name="A.PDF", encoding="pdf")):
        assert verdict("graph.only-text", judged(document, uploaded(), built())) == "silent"


@pytest.mark.parametrize(
    ("name", "expected"), [("Muñoz", "held"), ("Mun\u0303oz", "held"), ("Muńoz", "text-lost")]
)
def test_one_wrong_letter_is_a_loss(name, expected):
    text = "".join(f"Line {n}.\n" for n in range(23))
    document = Document(text=f"{text}Muñoz", encoding="cp1252")
    played = judged(document, uploaded(), built(), ontology=[text + name])
    assert verdict("graph.text-survives", played) == expected


@pytest.mark.parametrize(
    ("build", "prompts", "expected"),
    [
        (built(), ["Ann Lee", "Bo Vasquez"], "held"),
        (built(), ["Ann Lee\nBo Vas", "Lee\nBo  Vasquez"], "held"),
        (built(), ["Ann Lee\nBo Vas", "quez"], "name-cut"),
        (built(), ["Ann Lee\nBo", "Vasquez"], "name-cut"),
        (built(), [], "unsure"),
        (act(Build(), outcome="timeout"), ["Ann Lee"], "unsure"),
        (act(Build(), error(routes.BUILD, 400, "No overlap"), outcome="failed"), [], "held"),
    ],
)
def test_names_arrive_whole(build, prompts, expected):
    document = Document(text="Ann Lee\nBo Vasquez", names=("Ann Lee", "Bo Vasquez"))
    played = judged(document, uploaded(), build, ontology=[document.text], extraction=prompts)
    assert verdict("graph.text-survives", played) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_seed_draws_names_that_only_a_blind_chunker_cuts(seed, monkeypatch):
    def cut(scenario):
        [document], overlap = scenario.documents, scenario.steps[-1].chunk_overlap
        parts = chunks(document.text, 500, 50 if overlap is None else overlap)
        return [name for name in document.names if not any(name in each for each in parts)]

    sources = (graph.long_names(), graph.short_names())
    scenarios = [draw(each, seed=seed, count=1)[0] for each in sources]
    assert all(Scenario.model_validate_json(each.key()) == each for each in scenarios)
    assert not any(map(cut, scenarios))
    monkeypatch.setenv("REFERENCE_DEFECTS", "cuts-names")
    assert all(map(cut, scenarios))
