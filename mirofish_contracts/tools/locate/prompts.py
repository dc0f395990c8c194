"""Finds the line of source that holds a line of a prompt."""

import difflib
import re

from mirofish_contracts.stack.tracing import Line
from mirofish_contracts.tools.locate.focus import Focus
from mirofish_contracts.tools.locate.sources import Sources

_TEXT_FILES = (".py", ".txt", ".md", ".j2", ".jinja", ".yaml", ".yml", ".json", ".toml")
_TWO_NUMBERS = re.compile(r"\d(?:\.\d+)?[^\d.]{1,9}\d")
# Parts of the line may be filled in as it is sent.
_LEAST_LIKENESS = 0.7


def stating_the_range(focus: Focus, sources: Sources) -> Line | None:
    """The line by which the prompt gives a range for a field in question."""
    for field in focus.fields if focus.call else ():
        assert focus.call
        for sent in focus.call.prompt.splitlines():
            if not _TWO_NUMBERS.search(sent.partition(field)[2]):
                continue
            likeness = {
                line: _likeness(sent.strip(), sources[line[0]].line(line[1]))
                for line in sources.search(re.escape(field), sources.named(*_TEXT_FILES))
            }
            best = max(likeness, key=likeness.__getitem__, default=None)
            if best and likeness[best] >= _LEAST_LIKENESS:
                return best
    return None


def _likeness(sent: str, source: str) -> float:
    if sent in source:
        return 1
    return difflib.SequenceMatcher(None, sent[:300], source[:300]).ratio()
