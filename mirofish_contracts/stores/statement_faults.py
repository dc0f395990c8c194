"""Injects faults into a store that the provider does not serve itself.

Before the stack's client library sends a statement, the store's patch looks in a folder. If the
statement contains a file's name, it asks the address in that file whether to fail.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import httpx

from mirofish_contracts.core.script import ERROR_WORD, STORE_FAULT
from mirofish_contracts.llm.model import ScriptedModel

VARIABLE = "MIROFISH_CONTRACTS_STORE_FAULTS"
"""Names the folder."""


def watch(folder: Path, url: str, marker: str, words: Iterable[str]) -> Callable[[], None]:
    """Lets a scenario's script fail the statements that contain a word. Returns the undo."""
    # The stack names its graphs, and only a plain name is safe as a file's.
    files = [folder / each for each in words if re.fullmatch(r"[\w-]{8,99}", each)]
    for file in files:
        file.write_text(f"{url}/statement/{marker}")

    def undo() -> None:
        for file in files:
            file.unlink(missing_ok=True)

    return undo


def beside(graph_id: str, marker: str) -> str:
    """Returns a word to watch, which lets a marker's rows compete in that graph's searches."""
    return f"{graph_id}-beside-{marker}"


def attach(model: ScriptedModel) -> None:
    def decide(request: httpx.Request, marker: str, stage: str) -> httpx.Response:
        ledger = model.ledger_for(marker)
        if ledger.faults_at(stage):
            call, effect = ledger.record(stage, "", 0)
            if effect and effect.kind == STORE_FAULT:
                ledger.fail(call, effect, 400)
                return httpx.Response(200, text=ERROR_WORD)
        return httpx.Response(200)

    pattern = "^/statement/(?P<marker>[^/]+)/(?P<stage>[^/]+)$"
    model.router.post(path__regex=pattern).mock(side_effect=decide)
