"""Documents become a graph without loss or padding."""

from collections import Counter
from collections.abc import Iterator

from contracts.support.crashes import refusal_of_input
from contracts.support.runs import is_undisturbed
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.scenario import Document
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps import Build, Upload
from mirofish_contracts.pipeline import routes

# Chunking may cut a few lines in two. A wrong encoding spoils nearly all.
_SHARE_THAT_MUST_ARRIVE = 0.8


@contract(
    "graph.text-survives",
    "Text arrives intact in any ordinary encoding or format, or is refused.",
    boundary="user -> ontology",
    behind="build",
    causes=(
        "text-lost",
        "crashed",
    ),
    help=Help(
        harm="misleads",
        tries="It uploads text in several encodings, scripts and formats, and looks for its lines"
        " in the prompts.",
        why="The whole simulation rests on text that may have been garbled or dropped.",
        fix="Decode the whole file correctly, or refuse it.",
        steps=("upload", "build"),
        clues=("decode(", "encoding", "chunk"),
    ),
)
@reads_whole_texts("ontology", "extraction")
def text_survives(history: History) -> Iterator[Finding]:
    upload, build = history.act(Upload), history.act(Build)
    if not upload or not history.scenario.has(Build) or not is_undisturbed(history):
        return
    arrived = _squeezed("".join(c.prompt for c in history.calls_at("ontology", "extraction")))
    for document in history.scenario.documents:
        lines = [line for line in document.text.splitlines() if line.strip("\ufeff \t")]
        if not lines:
            continue
        place = _format_of(document)
        lost = [x for x in lines if _squeezed(x.replace(MARKER, history.marker)) not in arrived]
        has_arrived = len(lost) <= len(lines) * (1 - _SHARE_THAT_MUST_ARRIVE)
        if upload.outcome == "failed" and _was_shown(history, "ontology"):
            yield Unsure(f"the text reached the model, and then the {history.obstacle()}. Fix that")
        elif upload.outcome == "failed":
            yield refusal_of_input(history, upload, place)
        elif has_arrived:
            yield Held(place)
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


def _was_shown(history: History, stage: str) -> bool:
    """Whether the stage's model got some of the text intact. If so, it was readable."""
    shown = _squeezed("".join(call.prompt for call in history.calls_at(stage)))
    text = "\n".join(each.text for each in history.scenario.documents)
    lines = map(_squeezed, text.replace(MARKER, history.marker).splitlines())
    return any(line in shown for line in lines if line)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _format_of(document: Document) -> str:
    extension = document.name.rpartition(".")[2]
    return document.encoding if extension.islower() else f"{document.encoding}, upper-case name"


@contract(
    "graph.no-duplicates",
    "The same fact twice adds nothing.",
    boundary="model -> graph",
    behind="build",
    causes=("duplicates",),
    help=Help(
        harm="misleads",
        tries="The model extracts the same entities and facts from several chunks.",
        why="A fact that is mentioned often outweighs the others in searches and reports.",
        fix="Merge a repeated node or edge with the stored one.",
        steps=("build",),
        clues=("CREATE (", "MERGE (", "uuid4"),
    ),
)
def no_duplicates(history: History) -> Iterator[Finding]:
    build = history.act(Build)
    if not build or not build.data(routes.GRAPH) or not is_undisturbed(history):
        return
    chunks = sum(call.at <= build.ended for call in history.calls_at("extraction"))
    if chunks < 2:
        return
    graph = build.data(routes.GRAPH)
    ends = ("source_node_uuid", "target_node_uuid", "name", "fact")
    # A store may keep a superseded edge as history.
    current = [edge for edge in rows(graph.get("edges")) if not edge.get("expired_at")]
    found = {
        "nodes": Counter(str(node.get("name")) for node in rows(graph.get("nodes"))),
        "edges": Counter(str([edge.get(key) for key in ends]) for edge in current),
    }
    for place, counts in found.items():
        if counts.total() > len(counts):
            seen = (
                f"the same {len(counts)} {place} in {chunks} chunks were stored as {counts.total()}"
            )
            yield Broken("duplicates", seen, place)
        elif counts:
            yield Held(place)
