"""What a run shows of a stack beside its violations, and what a later run has lost of that."""

from collections.abc import Iterable, Iterator, Mapping

from mirofish_contracts.core.contract import CONTRACTS, SWITCHED_OFF
from mirofish_contracts.core.data import Value
from mirofish_contracts.core.results import (
    FLOWS_TABLE,
    OPERATIONS_TABLE,
    RANGES_TABLE,
    ContractResult,
    RunReport,
    StackKind,
)
from mirofish_contracts.core.text import number

_OR_ACCEPT = "or accept that with `mirofish-contracts baseline`."
_PREPARED = ("upload", "build", "prepare")
_LEADING_TO = {
    **{step: _PREPARED[: index + 1] for index, step in enumerate(_PREPARED)},
    **{step: (*_PREPARED, step) for step in ("run", "report")},
}


class Measured(Value):
    """What a stack was like beside its violations."""

    stack: StackKind = "unknown"
    reaches: list[str] = []
    """The steps and flows of the happy path that worked."""
    routes: list[str] = []
    """Those that the stack served."""
    checked: dict[str, list[str]] = {}
    """The contracts that reached a verdict, with their places where those are steady."""
    ranges: dict[str, tuple[float, float]] = {}
    disabled: list[str] = []


def measure(report: RunReport) -> Measured:
    ranges = {
        name: (row.get("lowest"), row.get("highest"))
        for name, row in report.tables.get(RANGES_TABLE, {}).items()
    }
    # Reports of the first release have only the hours, in the table of horizons.
    for row in report.tables.get("horizons", {}).values():
        ranges.setdefault(
            "total_simulation_hours", (row.get("lowest_hours"), row.get("highest_hours"))
        )
    return Measured(
        stack=report.stack.kind,
        reaches=sorted(
            {*report.reached, *steps_behind(report.judged, report), *_flows(report, True)}
        ),
        routes=sorted(_routes(report, served=True)),
        checked={name: _steady_places(name, report) for name in report.judged},
        ranges={
            name: (low, high)
            for name, (first, last) in sorted(ranges.items())
            if (low := number(first)) is not None and (high := number(last)) is not None
        },
        disabled=[
            name for name, each in report.contracts.items() if each.reason.startswith(SWITCHED_OFF)
        ],
    )


def _flows(report: RunReport, arriving: bool) -> list[str]:
    rows = report.tables.get(FLOWS_TABLE, {})
    return [name for name, row in rows.items() if row.get("arrives") is arriving]


def _steady_places(name: str, report: RunReport) -> list[str]:
    is_steady = name in CONTRACTS and CONTRACTS[name].steady_places
    return report.contracts[name].checked if is_steady else []


def _routes(report: RunReport, *, served: bool) -> list[str]:
    rows = report.tables.get(OPERATIONS_TABLE, {})
    return [name for name, row in rows.items() if (row.get("outcome") != "absent") == served]


def unreached(report: RunReport) -> dict[str, str]:
    """The steps, flows and routes that were tried in vain, and what happened."""
    flows = dict.fromkeys(_flows(report, False), "no such call holds any of it")
    routes = dict.fromkeys(_routes(report, served=False), "the stack has no such route")
    return report.refused | flows | routes


def steps_behind(contract_ids: Iterable[str], report: RunReport) -> set[str]:
    """A verdict shows that the happy path got that far, in files that do not say so too."""
    behind = {
        CONTRACTS[name].behind
        if name in CONTRACTS
        else report.contracts.get(name, ContractResult()).behind
        for name in contract_ids
    }
    return {step for last in behind for step in _LEADING_TO.get(last, ())}


def lost_checks(checked: Mapping[str, list[str]], report: RunReport) -> list[str]:
    """A sentence for each reason why this run lacks some of what was `checked` before."""
    by_reason: dict[str, list[str]] = {}
    for name, places in sorted(checked.items()):
        for what, reason in _lost(name, places, report):
            by_reason.setdefault(reason, []).append(what)
    return [f"{', '.join(names)}: {reason}" for reason, names in by_reason.items()]


def _lost(name: str, places: list[str], report: RunReport) -> Iterator[tuple[str, str]]:
    """What was lost of one contract, and why. What the user left out on purpose is no loss."""
    result = report.contracts.get(name)
    if name in report.left_out or (name in CONTRACTS and CONTRACTS[name].nightly_only):
        return
    if result is None:
        # Reports of the first release do not list the contracts that were not selected.
        if name not in CONTRACTS:
            yield name, f"it is no longer loaded. Restore its extension, {_OR_ACCEPT}"
    elif result.verdict == "skipped":
        is_deselected = result.properties_left and not result.skips
        if not is_deselected and not result.reason.startswith(SWITCHED_OFF):
            remedy = "To go without, list it under [disabled] in the settings."
            yield name, f"{(result.reason or 'it was skipped').rstrip('.')}. {remedy}"
    elif result.is_whole:
        for place in sorted({*places} - {*result.checked}):
            yield f"{name} at {place}", f"no scenario got there. Restore it, {_OR_ACCEPT}"
