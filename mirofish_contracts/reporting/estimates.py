"""Shows estimates side by side, in the terminal and as a page."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from mirofish_contracts.core.estimates import Estimate
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.core.text import count, line, printable
from mirofish_contracts.reporting import summary
from mirofish_contracts.reporting.charts import short
from mirofish_contracts.reporting.terminal import sections

_FIGURES = {
    "hours": "Hours",
    "rounds": "Rounds",
    "agents": "Agents",
    "calls": "Calls",
    "tokens": "Tokens",
    "cached_tokens": "Of those, cached input",
    "overflow_round": "Window overflows at round",
    "refused_calls": "Calls beyond the window",
    "cost": "Cost",
}
_BAR_COLUMNS = 20


class Bar(NamedTuple):
    """One estimate's figure in a plot. The lengths are shares of the plot's width."""

    estimate: Estimate
    text: str
    basis: str
    length: float
    low: float
    high: float


def plots(estimates: list[Estimate]) -> dict[str, list[Bar]]:
    """A bar for each estimate that has the figure, by the figure's title."""
    found = {}
    for figure, title in _FIGURES.items():
        spans = [(each, _span(each, figure)) for each in estimates if figure in each.basis]
        longest = max((size for _, span in spans for size in span), default=0) or 1
        if spans:
            found[title] = [
                Bar(each, _text(each, figure), each.basis[figure], *(n / longest for n in span))
                for each, span in spans
            ]
    return found


def _span(estimate: Estimate, figure: str) -> list[float]:
    """The value, the lowest and the highest. An overflow that never comes is drawn at the end."""
    value = getattr(estimate, figure)
    sizes = (value, *estimate.ranges.get(figure, (value, value)))
    return [max(0, (estimate.rounds or 0) if each is None else each) for each in sizes]


def _text(estimate: Estimate, figure: str) -> str:
    def shown(value: float | None) -> str:
        if value is None:
            return "never"
        if figure == "cost":
            return _money(value)
        return short(value) if figure.endswith("tokens") else summary.shown(value)

    value = getattr(estimate, figure)
    low, high = map(shown, estimate.ranges.get(figure, (value, value)))
    return shown(value) if low == high else f"{shown(value)} ({low} to {high})"


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.2g}"


def sentences(estimate: Estimate) -> Iterator[str]:
    """Yields where the plan came from, then the estimate's violations and notes."""
    if estimate.source == "script":
        yield (
            f"No model was asked. The script read the request as {estimate.scripted_hours:,.0f} "
            "hours, and your model may read it differently. Name it with --model-url."
        )
    elif estimate.source == "folder":
        yield "This is the stored plan. Nothing was called."
    else:
        tokens = sum(each.input_tokens + each.output_tokens for each in estimate.answers)
        cost = estimate.planning_cost
        yield (
            f"Planning with {estimate.model} took {count(len(estimate.answers), 'call')} and "
            f"{count(tokens, 'token')}{'' if cost is None else f', and cost {_money(cost)}'} "
            "(measured)."
        )
    if estimate.source == "model" and estimate.hours is not None:
        yield (
            f"The script reads the request as {summary.shown(estimate.scripted_hours)} hours. "
            f"This plan has {summary.shown(estimate.hours)}, in rounds of "
            f"{summary.shown(estimate.minutes_per_round)} minutes."
        )
    yield from (f"Violation {each}" for each in estimate.violations)
    yield from estimate.notes


def _field_sentences(estimate: Estimate) -> Iterator[str]:
    read = [each for each in estimate.settings if not each.ignored]
    if taken := [f"{s.field} {s.stored}" for s in read if s.answered and not s.changed]:
        yield f"The model's reply set: {'; '.join(taken)}"
    for each in read:
        if each.changed and each.answered:
            stored = each.stored or "nothing"
            yield f"The model gave {each.field} {each.answered}, and the stack stored {stored}."
    if missing := [f"{s.field} {s.stored}" for s in read if s.changed and not s.answered]:
        yield f"The reply left these to the stack: {'; '.join(missing)}"
    if ignored := [each.field for each in estimate.settings if each.ignored]:
        yield f"The run ignores: {', '.join(ignored)}"


def summary_lines(report: RunReport, page: Path) -> list[str]:
    estimates = _estimates(report)
    lines = [line(f"Stack: {summary.stack_name(report.stack)}"), ""]
    for each in estimates:
        body = [*sentences(each), *_field_sentences(each)]
        if each.replay:
            body.append(f"To keep its replies as a test: mirofish-contracts pin {each.replay}")
        lines += sections({line(f"{each.label} {each.request}", limit=200).rstrip(". "): body})
    lines += [*_table(estimates), *footnotes(estimates), "", *sections(summary.remarks(report))]
    return [*lines, line(f"{summary.headline(report)}. The plots are in {page}.")]


def _table(estimates: list[Estimate]) -> Iterator[str]:
    """Yields a line for each figure. With several estimates, each has a label and a bar."""
    rows = [(title, bar) for title, bars in plots(estimates).items() for bar in bars]
    label_width = max((len(bar.estimate.label) for _, bar in rows), default=0)
    text_width = max((len(bar.text) for _, bar in rows), default=0)
    for index, (title, bar) in enumerate(rows):
        row = f"{bar.text:<{text_width}}  {bar.basis:<11}"
        if len(estimates) > 1:
            drawn = ("#" * round(bar.length * _BAR_COLUMNS)).ljust(
                round(bar.high * _BAR_COLUMNS), "-"
            )
            row = f"{bar.estimate.label:<{label_width}}  {row}{drawn}"
        is_first = index == 0 or rows[index - 1][0] != title
        yield line(f"{title if is_first else '':<27}{row}").rstrip()


def footnotes(estimates: list[Estimate]) -> list[str]:
    projected = [each for each in estimates if each.ranges]
    if not projected:
        return []
    note = (
        f"The window is {projected[0].window:,} tokens. The projections are for the run alone, "
        "without its planning, report and interviews."
    )
    if projected[0].cost is None:
        return [note, "For a cost, give --price-in and --price-out."]
    if projected[0].cached_price is None and any(each.cached_tokens for each in projected):
        return [
            note,
            "Cached input is counted at the full price. If it is less, give --price-cached.",
        ]
    return [note]


def page(report: RunReport) -> str:
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    estimates = _estimates(report)
    return printable(
        environment.get_template("estimate.html").render(
            report=report,
            outline=summary,
            estimates=estimates,
            plots=plots(estimates),
            footnotes=footnotes(estimates),
            story=sentences,
        )
    )


def _estimates(report: RunReport) -> list[Estimate]:
    return [Estimate.model_validate(each) for each in report.estimates]
