"""The user's documents and request reach the model."""

from collections.abc import Iterator

from contracts.support.canaries import (
    documents_text,
    done,
    unreached,
)
from contracts.support.flow_checker import CAUSES, Destination, Scope, unowned
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, contract
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.steps import (
    Build,
    Upload,
)
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in
from mirofish_contracts.pipeline.flows import ONCE

# A stack may cut longer documents for the ontology prompt.
_WHOLE_DOCUMENTS = 20_000


@contract(
    "conserved.documents",
    "Every line of every document reaches extraction, and the request reaches each planning stage.",
    boundary="user -> graph",
    behind="build",
    causes=CAUSES,
    must_reach=("document text at the extraction prompts",),
    help=Help(
        tries="It uploads files with a distinct word in each line, and looks for each in prompts.",
        why="The forecast rests on a part of the evidence, and nobody is told.",
        fix="Pass the whole text on, or say what was cut.",
        steps=("upload", "build", "prepare"),
    ),
)
@reads_whole_texts()
def documents(history: History) -> Iterator[Finding]:
    yield from unreached(history, Build)
    if not (upload := done(history, Upload)):
        return
    scope, text, build = Scope(history), documents_text(history), done(history, Build)
    lines = canaries_in(text, "line")
    found = set(canaries_in([call.prompt for call in history.calls_at("extraction")]))
    # A chunk may end in the middle of a canary, but never of two in a row.
    found |= {b for a, b, c in zip(lines, lines[1:], lines[2:], strict=False) if {a, c} <= found}
    yield from scope.check(
        "documents",
        short_documents=unowned(lines if len(text) < _WHOLE_DOCUMENTS else []),
        chunks=Destination("the extraction prompts", unowned(found) if build else None, build),
    )
    if files := rows(upload.data(routes.UPLOAD).get("files")):
        names = [each.name for each in history.scenario.documents]
        kept = unowned(name for row in files for name in names if name in row.values())
        project = Destination("the project", kept, upload)
        yield from scope.compare("file name", unowned(names), project, ONCE)
