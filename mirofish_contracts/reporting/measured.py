"""What a run checked and what worked in it, and which of that a later run has lost."""

from collections.abc import Iterable, Iterator, Mapping

from mirofish_contracts.core import claims, results
from mirofish_contracts.core.contract import CONTRACTS, SWITCHED_OFF
from mirofish_contracts.core.data import Value
from mirofish_contracts.core.results import RunReport, StackKind
from mirofish_contracts.core.served import route_pattern
from mirofish_contracts.core.text import number
from mirofish_contracts.reporting.losses import Learned, learned_from

_OR_ACCEPT = "or accept the loss with `mirofish-contracts baseline`."
_PHASES_UP_TO = {
    "upload": ("upload",),
    "build": ("upload", "build"),
    "prepare": ("upload", "build", "prepare"),
    "run": ("upload", "build", "prepare", "run"),
    "report": ("upload", "build", "prepare", "report"),
}


class Measured(Value):
    """What a baseline records beside the violations."""

    stack: StackKind = "unknown"
    reaches: list[str] = []
    """The steps of the happy path that worked."""
    routes: list[str] = []
    """The routes that the stack served."""
    checked: dict[str, list[str]] = {}
    """The contracts that reached a verdict, with their places if every run tests the same ones."""
    ranges: dict[str, tuple[float, float]] = {}
    disabled: list[str] = []
    claims_version: int = claims.VERSION
    learned: Learned = {}

    @property
    def claims(self) -> Learned:
        """What was learned, unless a release with other scenarios learned it."""
        return self.learned if self.claims_version == claims.VERSION else {}


def measure(report: RunReport) -> Measured:
    own = [each.name for each in report.routes if not each.inherited]
    steady = {name for name, each in CONTRACTS.items() if each.steady_places}
    by_id = report.contracts
    return Measured(
        stack=report.stack.kind,
        reaches=sorted({*report.reached, *phases_passed(report.judged, report)}),
        routes=sorted(
            {*report.tables.get(results.OPERATIONS_TABLE, {}), *own} - {*failures(report)}
        ),
        checked={name: by_id[name].checked if name in steady else [] for name in report.judged},
        ranges=ranges_in(report),
        disabled=disabled_in(report),
        claims_version=report.claims_version,
        learned=learned_from(report.plays, {}),
    )


def ranges_in(report: RunReport) -> dict[str, tuple[float, float]]:
    return {
        name: (low, high)
        for name, row in sorted(report.tables.get(results.RANGES_TABLE, {}).items())
        if (low := number(row.get("lowest"))) is not None
        and (high := number(row.get("highest"))) is not None
    }


def disabled_in(report: RunReport) -> list[str]:
    return [name for name, each in report.contracts.items() if each.reason.startswith(SWITCHED_OFF)]


def failures(report: RunReport, routes: Iterable[str] = ()) -> dict[str, str]:
    """Returns the steps that did not work and the routes that are gone, with what happened.

    Those of the `routes` count too that the backend no longer lists.
    """
    failed = dict(report.refused)
    served = {route_pattern(each.name) for each in report.routes}
    for name in routes if report.lists_routes else ():
        if route_pattern(name) not in served:
            failed[name] = "the stack has no such route"
    for name, row in report.tables.get(results.OPERATIONS_TABLE, {}).items():
        if row.get("outcome") == "absent":
            failed[name] = "the stack has no such route"
    return failed


def phases_passed(contract_ids: Iterable[str], report: RunReport) -> set[str]:
    """Returns the phases that must have worked for these contracts to reach a verdict."""
    contracts = [CONTRACTS.get(name) or report.contracts.get(name) for name in contract_ids]
    return {phase for each in contracts if each for phase in _PHASES_UP_TO.get(each.behind, ())}


def lost_checks(checked: Mapping[str, list[str]], report: RunReport) -> list[str]:
    """Returns a sentence for each reason why this run lacks some of what was `checked` before."""
    by_reason: dict[str, list[str]] = {}
    for name, places in sorted(checked.items()):
        for what, reason in _lost(name, places, report):
            by_reason.setdefault(reason, []).append(what)
    return [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]


def _lost(name: str, places: list[str], report: RunReport) -> Iterator[tuple[str, str]]:
    """Yields what was not checked of one contract, and why, unless the user left it out."""
    result = report.contracts.get(name)
    if name in report.left_out or (name in CONTRACTS and CONTRACTS[name].nightly_only):
        return
    if result is None:
        if name not in CONTRACTS:
            yield name, f"it is no longer loaded. Restore its extension, {_OR_ACCEPT}"
    elif result.verdict == "skipped":
        is_deselected = result.properties_left and not result.skips
        if not is_deselected and not result.reason.startswith(SWITCHED_OFF):
            advice = "To run without it, list it under [disabled] in the settings."
            yield name, f"{(result.reason or 'it was skipped').rstrip('.')}. {advice}"
    elif result.is_whole:
        for place in sorted({*places} - {*result.checked}):
            yield f"{name} at {place}", f"no scenario reached that place. Restore it, {_OR_ACCEPT}"
