"""Writes a report for code review: as SARIF 2.1.0, and as GitHub's annotations."""

import hashlib
import json
import posixpath
import re
from typing import Any
from urllib.parse import quote

from mirofish_contracts.core.contract import help_for
from mirofish_contracts.core.results import Location, RunReport, Violation
from mirofish_contracts.core.text import line
from mirofish_contracts.reporting import summary
from mirofish_contracts.reporting.causes import groups_of
from mirofish_contracts.reporting.priorities import harm_of

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# GitHub shows so many of each level for a step, and drops the rest.
_MOST_ANNOTATIONS = 10


def sarif(report: RunReport) -> str:
    """Returns a log with a rule for each violation id, and a result for each of its places."""
    violations = summary.violations(report)
    results = [_result(report, each, place) for each in violations for place in each.messages()]
    run = {
        "tool": {"driver": {"name": "mirofish-contracts", "rules": [*map(_rule, violations)]}},
        # An inconclusive run must not close the alerts that it did not reach.
        "invocations": [{"executionSuccessful": report.exit_status() != 2}],
        "results": results,
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def annotations(report: RunReport) -> str:
    """Returns workflow commands for the most urgent causes, and changed lines that never ran."""
    errors = []
    if failure := report.start_failure:
        errors.append(_error(report, "gate/start", failure.error, failure.location))
    for group, cause in zip(groups_of(report), summary.causes(report), strict=True):
        text = f"{cause.happened.rstrip('.')}. {cause.fix}".strip()
        text += f" With it: {cause.follows}." if cause.follows else ""
        errors.append(_error(report, cause.name or "gate/regression", text, group.location))
    if len(errors) > _MOST_ANNOTATIONS:
        rest = f"The report has {len(errors) - _MOST_ANNOTATIONS + 1} more causes."
        errors[_MOST_ANNOTATIONS - 1 :] = [_error(report, "gate/more", rest, None)]
    notices = []
    for file, numbers in summary.unrun_changes(report).items():
        text = f"No scenario ran {len(numbers)} of this file's changed lines. This is the first."
        notices.append(_command("notice", text, file=_path(report, file), line=str(numbers[0])))
    return "".join(errors + notices[:_MOST_ANNOTATIONS])


def _error(report: RunReport, title: str, text: str, at: Location | None) -> str:
    where = {"file": _path(report, at.file), "line": str(at.line)} if at else {}
    return _command("error", text, title=title, **where)


def _command(level: str, text: str, **properties: str) -> str:
    def escaped(value: str, special: str) -> str:
        return re.sub(f"[{special}]", lambda found: f"%{ord(found[0]):02X}", line(value))

    given = ",".join(f"{name}={escaped(value, '%:,')}" for name, value in properties.items())
    return f"::{level} {given}::{escaped(text, '%')}\n"


def _rule(violation: Violation) -> dict[str, Any]:
    help = help_for(violation.id)
    promise = violation.promised or violation.id
    return {
        "id": violation.id,
        "shortDescription": {"text": promise},
        "fullDescription": {"text": f"{promise} {help.why}".strip()},
        "help": {"text": f"{help.tries} {violation.fix}".strip() or promise},
        "properties": {"tags": [harm_of(violation)]},
    }


def _result(report: RunReport, violation: Violation, place: str) -> dict[str, Any]:
    example = violation.examples().get(place)
    located = [_location(report, each) for each in (example.locations if example else ())]
    # GitHub refuses a file in which a result has no location.
    checkout = {"uri": quote(report.stack.folder or ".", errors="replace")}
    first, *others = located or [{"physicalLocation": {"artifactLocation": checkout}}]
    is_new = violation.new_places is None or place in violation.new_places
    identity = hashlib.sha256(ascii([violation.id, place]).encode()).hexdigest()[:32]
    result = {
        "ruleId": violation.id,
        "level": "error" if is_new else "note",
        "message": _message(f"{violation.messages()[place]}. {violation.fix}"),
        "locations": [first],
        "relatedLocations": [each | {"id": number} for number, each in enumerate(others, 1)],
        # It does not change when the code moves. The uploader adds GitHub's own fingerprint.
        "fingerprints": {"violation/v1": identity},
    }
    return result | ({"baselineState": "new" if is_new else "unchanged"} if report.gate else {})


def _location(report: RunReport, location: Location) -> dict[str, Any]:
    file = {"uri": quote(_path(report, location.file), errors="replace")}
    where = {"artifactLocation": file, "region": {"startLine": max(1, location.line)}}
    return {"physicalLocation": where, "message": _message(location.why or "here")}


def _path(report: RunReport, file: str) -> str:
    return posixpath.join(report.stack.folder, file)


def _message(text: str) -> dict[str, str]:
    """Escapes brackets, which SARIF reads as links, and braces, which it reads as placeholders."""
    plain = re.sub(r"[][\\]", r"\\\g<0>", line(text.strip()))
    return {"text": re.sub(r"[{}]", r"\g<0>\g<0>", plain)}
