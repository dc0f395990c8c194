"""Writes a report as one HTML page, with no script and nothing to fetch."""

import re
from dataclasses import dataclass, field

from jinja2 import Environment, PackageLoader, StrictUndefined

from mirofish_contracts.core.results import RunReport, Verdict
from mirofish_contracts.core.text import count, printable
from mirofish_contracts.reporting import charts, summary

PIPELINE = ("ontology", "graph", "prepare", "runner", "report")
_OTHER_COMPONENTS = ("model", "api", "browser", "user")


@dataclass
class Boundary:
    source: str
    verdicts: list[Verdict] = field(default_factory=list)
    violation_ids: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return summary.worst(self.verdicts)


def render(report: RunReport) -> str:
    violations = summary.violations(report)
    return page(
        "report.html",
        report,
        violations=violations,
        anchors={each.id: f"v{index}" for index, each in enumerate(violations, start=1)},
        pipeline=PIPELINE,
        components=_components(report),
    )


def page(template: str, report: RunReport, **values: object) -> str:
    """Fills in one of the templates, and escapes every value."""
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["counted"] = count
    environment.tests["png"] = lambda text: re.fullmatch(r"iVBOR[A-Za-z0-9+/]+=*", text or "")
    shared = {"report": report, "outline": summary, "charts": charts}
    return printable(environment.get_template(template).render(shared | values))


def _components(report: RunReport) -> dict[str, list[Boundary]]:
    """Returns each component of the stack, with the boundaries that lead into it."""
    found: dict[str, dict[str, Boundary]] = {name: {} for name in (*PIPELINE, *_OTHER_COMPONENTS)}

    def boundary(text: str) -> Boundary:
        source, arrow, target = (part.strip() for part in text.partition("->"))
        if not arrow:
            return Boundary(source)
        return found.setdefault(target, {}).setdefault(source, Boundary(source))

    for result in report.contracts.values():
        # A violation may lie at another boundary than its contract's own.
        if not result.violations:
            boundary(result.boundary).verdicts.append(result.verdict)
        for violation in result.violations:
            broken = boundary(violation.boundary or result.boundary)
            broken.verdicts.append("violated")
            broken.violation_ids.append(violation.id)
    return {
        name: sorted(into.values(), key=lambda each: summary.WORST_FIRST.index(each.verdict))
        for name, into in found.items()
        if into or name in PIPELINE
    }
