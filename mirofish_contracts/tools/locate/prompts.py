"""Finds the line of source that holds a line of a prompt."""

import difflib
import re

from mirofish_contracts.stack.tracing import Line
from mirofish_contracts.tools.locate.focus import Focus
from mirofish_contracts.tools.locate.sources import Sources

_TEXT_FILES = (".py", ".txt", ".md", ".j2", ".jinja", ".yaml", ".yml", ".json", ".toml")
_TWO_NUMBERS = re.compile(r"\d(?:\.\d+)?[^\d.]{1,9}\d")
# Parts of the line may be filled in as it is sent.
_LEAST_SIMILARITY = 0.7


def line_with_range(focus: Focus, sources: Sources) -> Line | None:
    """Returns the line where the prompt states a range for one of the violation's fields."""
    for field in focus.fields:
        for sent in focus.call.prompt.splitlines() if focus.call else ():
            if not _TWO_NUMBERS.search(sent.partition(field)[2]):
                continue
            similarity = {
                line: _similarity(sent.strip(), sources[line[0]].line(line[1]))
                for line in sources.search(re.escape(field), sources.named(*_TEXT_FILES))
            }
            best = max(similarity, key=similarity.__getitem__, default=None)
            if best and similarity[best] >= _LEAST_SIMILARITY:
                return best
    return None


def _similarity(sent: str, source: str) -> float:
    if sent in source:
        return 1
    return difflib.SequenceMatcher(None, sent[:300], source[:300]).ratio()
