"""Documents become a graph with no text lost and no fact stored twice."""

from collections import Counter
from collections.abc import Iterator

from contracts.support.crashes import refusal_of_input
from contracts.support.runs import is_undisturbed
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Broken, Finding, Held, Help, Unsure, contract
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps import Build, Upload
from mirofish_contracts.pipeline import routes

# Chunking may cut a few lines in two. A wrong encoding garbles nearly all.
_MIN_INTACT_SHARE = 0.8


@contract(
    "graph.text-survives",
    "Text arrives intact in any ordinary encoding or format, or is refused.",
    boundary="user -> ontology",
    behind="build",
    causes=("text-lost", "crashed"),
    help=Help(
        harm="misleads",
        tries="It uploads text in many encodings and formats, and looks for it in the prompts.",
        why="The whole simulation rests on text that may have been garbled or dropped.",
        fix="Decode the whole file correctly, or refuse it.",
        steps=("upload", "build"),
    ),
)
@reads_whole_texts("ontology", "extraction")
def text_survives(history: History) -> Iterator[Finding]:
    upload, build = history.act(Upload), history.act(Build)
    if not upload or not history.scenario.has(Build) or not is_undisturbed(history):
        return
    for document in history.scenario.documents:
        lines = [line for line in document.text.splitlines() if line.strip("\ufeff \t")]
        if not lines:
            continue
        is_lower_case = document.name.rpartition(".")[2].islower()
        place = document.encoding if is_lower_case else f"{document.encoding}, upper-case name"
        lost = _missing(history, lines, "ontology", "extraction")
        if upload.outcome == "failed" and _was_shown(history, "ontology"):
            yield Unsure(f"the text reached the model, and then the {history.obstacle()}. Fix that")
        elif upload.outcome == "failed":
            yield refusal_of_input(history, upload, place)
        elif len(lost) <= len(lines) * (1 - _MIN_INTACT_SHARE):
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


def _missing(history: History, lines: list[str], *stages: str) -> list[str]:
    """The lines that the prompts of those stages lack, whitespace aside."""
    prompts = "".join("".join(call.prompt.split()) for call in history.calls_at(*stages))
    return [x for x in lines if "".join(x.replace(MARKER, history.marker).split()) not in prompts]


def _was_shown(history: History, stage: str) -> bool:
    """Whether any line reached the stage's prompts intact, which shows that it was readable."""
    lines = [x for each in history.scenario.documents for x in each.text.splitlines() if x.strip()]
    return _missing(history, lines, stage) != lines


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
