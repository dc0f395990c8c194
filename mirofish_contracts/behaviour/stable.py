"""Removes what differs between two runs of one commit: ids, times, markers and random fields."""

import re
from typing import Any

from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import rows
from mirofish_contracts.core.markers import first_entity_number
from mirofish_contracts.core.script import MARKER
from mirofish_contracts.core.steps import Report
from mirofish_contracts.core.steps.api import SEEDED, seeded
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canary

TIME_FIELD = re.compile(
    r"(^|_)(at|time(stamp)?|date|seconds|secs?|elapsed|duration|ms|pid|mtime|uptime|modified)$"
)
# MiroFish draws these for each persona, and rows are numbered by who acted first.
_RANDOM_FIELD = re.compile(r"karma|(friend|follower|statuses)_count|(\w+_)?(uu)?ids?")
_FEW_FACTS = 5
_PLACEHOLDERS = tuple(
    (re.compile(pattern, re.IGNORECASE), placeholder)
    for pattern, placeholder in (
        (r"resident(\d+)m(?:f(?:c[0-9a-f]{0,10}(?:_\d+)?)?)?", r"Resident\1"),
        (r"mfc[0-9a-f]{1,10}", "MARKER"),
        (r"post\d+by\d+x", "POST"),
        (r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?([.,]\d+)?(Z|[+-]\d\d:\d\d)?)?", "TIME"),
        (r"\b\d\d?:\d\d(:\d\d(\.\d+)?)?\b( [AP]M)?", "TIME"),
        (r"(?<![0-9a-z])[0-9a-f]{8,}(-[0-9a-f]{4,})*(?![0-9a-z])", "ID"),
        (r"127\.0\.0\.1:\d+", "ADDRESS"),
        (r'", line \d+', '", line N'),
    )
)


def is_random(field: str, value: Any) -> bool:
    """Whether chance decides the value of a field with that name."""
    is_number = type(value) in (int, float)
    return bool(TIME_FIELD.search(field) or (is_number and _RANDOM_FIELD.fullmatch(field)))


def _cut_marker(history: History) -> re.Pattern[str] | None:
    """Matches the end of a document's marker, with which a chunk may begin."""
    texts = (each.text for each in history.scenario.documents)
    following = {rest[:12] for text in texts for rest in text.split(MARKER)[1:] if rest[11:]}
    if not (following and history.marker):
        return None
    ends = (re.escape(history.marker[at:]) for at in range(1, len(history.marker)))
    return re.compile(rf"(?<!\w)(?:{'|'.join(ends)})(?={'|'.join(map(re.escape, following))})")


class Names:
    """Names things by what the scenario planted, where the stack uses ids and numbers."""

    def __init__(self, history: History) -> None:
        self._folders = [each for each in history.secrets if each.startswith("/")]
        script = history.scenario.script
        # A search returns a few of many facts that match equally well.
        self._unnumbered = ["fact"] * (script.agents > _FEW_FACTS)
        # MiroFish serves any one of a simulation's reports.
        steps = history.scenario.every_step()
        self._unnumbered += ["edition"] * any(isinstance(e, Report) and e.force for e in steps)
        self._cut_marker = _cut_marker(history)
        self._texts: dict[str, str] = {}
        self.residents: dict[str, int] = {}
        """Each agent's resident, by the agent's number."""
        for answer in history.exchanges():
            for name in SEEDED:
                if isinstance(value := answer.data.get(name), str) and name.endswith("_id"):
                    self._texts.setdefault(value, seeded(name))
            for row in (
                rows(answer.data.get("agent_configs")) if answer.route == routes.CONFIG else ()
            ):
                if (resident := first_entity_number(str(row.get("entity_name")))) is not None:
                    self.residents[str(row.get("agent_id"))] = resident
        self._texts.pop("", None)
        self.ids = {*self._texts}

    def stable(self, text: str) -> str:
        if text not in self._texts:
            result = self._cut_marker.sub("MARKER", text) if self._cut_marker else text
            for folder in self._folders:
                result = result.replace(folder, "FOLDER")
            for pattern, placeholder in _PLACEHOLDERS:
                result = pattern.sub(placeholder, result)
            for kind in self._unnumbered:
                result = re.sub(rf"zq{kind}\d+z", canary(kind), result)
            self._texts[text] = result
        return self._texts[text]
