"""Documents become a graph with no text lost, nothing but text sent, and no fact stored twice."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from contracts.support.crashes import refusal_of_input
from contracts.support.runs import is_undisturbed
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.scenario import Document
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps import Build, Upload
from mirofish_contracts.pipeline import routes

# Chunking may cut a few lines in two.
_MIN_INTACT_SHARE = 0.8
# Longer than any word, and shorter than a line of wrapped base64.
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{60,}")
# A filter that works on chunks lets the two ends of the data through.
_MAX_DATA_PER_TEXT = 2


@contract(
    "graph.text-survives",
    "Text arrives intact in any ordinary encoding or format, or is refused.",
    boundary="user -> ontology",
    behind="build",
    causes=("text-lost", "name-cut", "crashed"),
    help=Help(
        harm="misleads",
        tries="It uploads text in many encodings and formats, and looks for it in the prompts.",
        why="The whole simulation rests on text that may have been garbled or dropped.",
        fix="Decode the whole file correctly, or refuse it.",
        steps=("upload", "build"),
        causes={
            "name-cut": Help(
                tries="It uploads lists and tables of names that have no full stop, and looks for "
                "each name in the extraction prompts.",
                why="Half a name becomes an entity, and the real one is missing from the graph.",
                fix="End a chunk at a line break where there is no end of a sentence.",
                steps=("build",),
                input="occasional",
            )
        },
    ),
)
@reads_whole_texts("ontology", "extraction")
def text_survives(history: History) -> Iterator[Finding]:
    upload, build = history.act(Upload), history.act(Build)
    if not upload or not history.scenario.has(Build) or not is_undisturbed(history):
        return
    for document in history.scenario.documents:
        lines = [line for line in document.text.splitlines() if line.strip("\ufeff \t")]
        if not lines or document.is_misnamed:
            continue
        is_lower_case = document.name.rpartition(".")[2].islower()
        place = document.encoding if is_lower_case else f"{document.encoding}, upper-case name"
        lost = _missing(history, lines, "ontology", "extraction")
        if upload.outcome == "failed" and _was_shown(history, "ontology"):
            yield Unsure(f"the text reached the model, and then the {history.obstacle()}. Fix that")
        elif upload.outcome == "failed":
            yield refusal_of_input(history, upload, place)
        elif len(lost) <= len(lines) * (1 - _MIN_INTACT_SHARE):
            yield _letters_survive(history, document, place)
            yield from _names_survive(history, document)
        elif build and build.crashed and not _was_shown(history, "extraction"):
            yield refusal_of_input(history, build, place)
        elif not build or build.outcome != "done":
            yield Unsure(history.obstacle())
        else:
            seen = (
                f"{document.name} was accepted, and {len(lost)} of its {len(lines)} lines never "
                f"reached the model intact, such as {lost[0][:60]!r}"
            )
            yield Broken("text-lost", seen, place)


def _letters_survive(history: History, document: Document, place: str) -> Finding:
    """Finds a wrong encoding that changes only a few lines. Chunking never loses a letter."""
    prompts = "".join(call.prompt for call in history.calls_at("ontology", "extraction"))
    text, arrived = (unicodedata.normalize("NFKC", each) for each in (document.text, prompts))
    lost = sorted(
        each for each in set(text) - set(arrived) if each.isalpha() and not each.isascii()
    )
    if not lost:
        return Held(place)
    if not (build := history.act(Build)) or build.outcome != "done":
        return Unsure(history.obstacle())
    seen = f"{document.name} was accepted, and its {', '.join(lost[:5])} never reached the model"
    return Broken("text-lost", seen, place)


def _names_survive(history: History, document: Document) -> Iterator[Finding]:
    if not document.names:
        return
    if not (build := history.act(Build)) or build.outcome != "done":
        yield _unfinished_build(history, build, "names")
        return
    assert isinstance(build.step, Build)
    place = "names" if build.step.chunk_overlap is None else "names, with the overlap set"
    chunks = ["".join(call.prompt.split()) for call in history.calls_at("extraction")]
    cut = [x for x in document.names if not any("".join(x.split()) in each for each in chunks)]
    if len(cut) == len(document.names):
        yield Unsure("no extraction prompt holds any of the names. Check conserved.documents")
    elif cut:
        seen = (
            f"{len(cut)} of the {len(document.names)} names in {document.name} were whole in none "
            f"of the {len(chunks)} chunks, such as {cut[0]!r}"
        )
        yield Broken("name-cut", seen, place, act=build)
    else:
        yield Held(place)


def _unfinished_build(history: History, build: Act | None, place: str) -> Finding:
    """A build may refuse its input, but only before it asks the model."""
    if build and build.outcome == "failed" and not history.calls_at("extraction"):
        return refusal_of_input(history, build, place)
    return Unsure(history.obstacle())


def _missing(history: History, lines: list[str], *stages: str) -> list[str]:
    """The lines that the prompts of those stages lack, whitespace aside."""
    prompts = "".join("".join(call.prompt.split()) for call in history.calls_at(*stages))
    return [x for x in lines if "".join(x.replace(MARKER, history.marker).split()) not in prompts]


def _was_shown(history: History, stage: str) -> bool:
    """Whether any line reached the stage's prompts intact, which shows that it was readable."""
    lines = [x for each in history.scenario.documents for x in each.text.splitlines() if x.strip()]
    return _missing(history, lines, stage) != lines


@contract(
    "graph.only-text",
    "A binary file is read properly or refused, and data inside a text adds little work.",
    boundary="user -> ontology",
    behind="build",
    causes=("misread", "data-extracted", "crashed"),
    help=Help(
        harm="misleads",
        input="occasional",
        tries="It uploads archives, images and other files under the name of another format, and "
        "text with an inline image.",
        why="The model is paid to invent an ontology from raw bytes, and the result looks real.",
        fix="Check the content, not the name. Refuse what is not text, and leave inline data out.",
        steps=("upload", "build"),
        causes={
            "data-extracted": Help(
                harm="spends",
                why="Each chunk of base64 is a paid call, so one image costs more than the text.",
                fix="Remove data URIs and blocks of base64 before chunking.",
                steps=("build",),
            )
        },
    ),
)
@reads_whole_texts("ontology", "extraction")
def only_text(history: History) -> Iterator[Finding]:
    documents, upload = history.scenario.documents, history.act(Upload)
    # With several files, neither a refusal nor a prompt could be traced to one of them.
    if len(documents) != 1 or not upload or not is_undisturbed(history):
        return
    if documents[0].is_misnamed:
        yield _read_or_refused(history, documents[0], upload)
    elif documents[0].embedded and history.scenario.has(Build):
        yield _data_left_out(history, documents[0], documents[0].embedded.kind, upload)


def _read_or_refused(history: History, document: Document, upload: Act) -> Finding:
    is_named_pdf = document.name.lower().endswith(".pdf")
    place = f"{document.encoding} named as {'a PDF' if is_named_pdf else 'text'}"
    if _was_shown(history, "ontology"):
        return Held(place)
    if history.calls_at("ontology"):
        seen = f"{document} was not refused, and the model got none of the text that it holds"
        return Broken("misread", seen, place, act=upload)
    if upload.outcome == "failed":
        return refusal_of_input(history, upload, place)
    return Unsure(history.obstacle())


def _data_left_out(history: History, document: Document, place: str, upload: Act) -> Finding:
    if upload.outcome == "failed" and not history.calls:
        return refusal_of_input(history, upload, place)
    build, calls = history.act(Build), history.calls_at("extraction")
    amounts = [sum(map(len, _BASE64_RUN.findall(call.prompt))) for call in calls]
    if sum(amounts) > _MAX_DATA_PER_TEXT * len(document.text):
        seen = (
            f"{sum(map(bool, amounts))} of the {len(calls)} extraction calls held base64: "
            f"{sum(amounts)} characters of it, for {len(document.text)} of text"
        )
        return Broken("data-extracted", seen, place, "user -> graph", build)
    if not build or build.outcome != "done":
        return _unfinished_build(history, build, place)
    if not _was_shown(history, "extraction"):
        return Unsure("no extraction prompt holds any of the text. Check conserved.documents")
    return Held(place)


@contract(
    "graph.no-duplicates",
    "An entity or fact that is extracted twice is stored once.",
    boundary="model -> graph",
    behind="build",
    causes=("duplicates",),
    help=Help(
        harm="misleads",
        tries="The model extracts the same entities and facts from several chunks.",
        why="A fact that is mentioned often outweighs the others in searches and reports.",
        fix="Merge a repeated node or edge with the stored one.",
        steps=("build",),
    ),
)
def no_duplicates(history: History) -> Iterator[Finding]:
    build = history.act(Build)
    if not (build and (graph := build.data(routes.GRAPH)) and is_undisturbed(history)):
        return
    chunks = sum(call.at <= build.ended for call in history.calls_at("extraction"))
    if chunks < 2:
        return
    identity = ("source_node_uuid", "target_node_uuid", "name", "fact")
    # A store may keep a superseded edge as history.
    current = [edge for edge in rows(graph.get("edges")) if not edge.get("expired_at")]
    found = {
        "nodes": Counter(str(node.get("name")) for node in rows(graph.get("nodes"))),
        "edges": Counter(str([edge.get(key) for key in identity]) for edge in current),
    }
    for place, counts in found.items():
        if counts.total() > len(counts):
            seen = f"{len(counts)} distinct {place} in {chunks} chunks became {counts.total()}"
            yield Broken("duplicates", seen, place)
        elif counts:
            yield Held(place)
