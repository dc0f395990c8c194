"""Computes the geometry of the page's plots and timelines. The templates draw them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mirofish_contracts.core.results import Event
from mirofish_contracts.core.text import number

Rows = Mapping[str, Mapping[str, Any]]
Point = tuple[float, float]

LEFT, RIGHT, TOP, BOTTOM = 52, 404, 14, 226
"""The plotting area, in a 420 by 270 picture."""
LANES = {"user": "user", "status": "status", "provider": "provider", "process": "processes"}
# Beyond this, a value is drawn at the edge, so that it does not flatten all the others.
_LARGEST_PLOTTED = 1e6


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    start: float
    end: float
    logarithmic: bool = False

    def at(self, value: float) -> float:
        """Returns where a value is drawn. One that is off the scale is drawn at its end."""
        low, high = self.ticks[0], self.ticks[-1]
        value = min(max(value, low), high)
        if self.logarithmic:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return round(self.start + (self.end - self.start) * (value - low) / (high - low), 1)

    def labels(self) -> list[tuple[float, str]]:
        return [(self.at(tick), short(tick)) for tick in self.ticks]


@dataclass(frozen=True)
class Mark:
    points: list[Point]
    style: str
    title: str = ""


@dataclass
class Chart:
    x: Axis
    y: Axis
    lines: list[Mark] = field(default_factory=list)
    dots: list[Mark] = field(default_factory=list)
    band: Point | None = None
    """The top and bottom of the shaded range."""
    limit: float | None = None
    label: str = ""

    def mark(self, points: list[Point], style: str, title: str = "") -> Mark:
        return Mark([(self.x.at(x), self.y.at(y)) for x, y in points], style, title)


def horizon_chart(rows: Rows) -> Chart | None:
    """Plots the rounds that the stack started against the hours that the model answered."""
    plotted = [
        (row, hours, rounds)
        for row in rows.values()
        if (hours := number(row.get("hours_answered"))) is not None
        and (rounds := number(row.get("rounds"))) is not None
    ]
    if not plotted:
        return None
    # The allowed rounds depend on the length of a round, so the band is for the commonest length.
    lengths = [each for row, _, _ in plotted if (each := number(row.get("minutes_per_round")))]
    minutes = max((each for each in lengths if each > 0), key=lengths.count, default=60)
    low, high = next(filter(None, (_allowed_hours(row) for row, _, _ in plotted)), (0, 0))
    band = (high * 60 / minutes, low * 60 / minutes)
    _, all_hours, all_rounds = zip(*plotted, strict=True)
    chart = Chart(
        _log_axis("hours that the model answered", max(high, *all_hours), LEFT, RIGHT),
        _log_axis("rounds started", max(band[0], *all_rounds), BOTTOM, TOP),
    )
    if high:
        chart.band = (chart.y.at(band[0]), chart.y.at(band[1]))
        chart.label = f"allowed: {short(low)}–{short(high)} h at {short(minutes)} min"
    for row, hours, rounds in plotted:
        allowed, committed = _allowed_hours(row), number(row.get("hours_committed"))
        outside = allowed and committed is not None and not allowed[0] <= committed <= allowed[1]
        title = f"{row.get('phrase') or 'no horizon'}: {short(hours)} hours, {short(rounds)} rounds"
        chart.dots.append(chart.mark([(hours, rounds)], "bad" if outside else "good", title))
    return chart


def growth_chart(rows: Rows) -> Chart | None:
    """Plots the size of each agent's request, turn by turn, against the model's window."""
    series = [
        (row, sizes)
        for row in rows.values()
        if isinstance(row.get("tokens"), list)
        and (sizes := [size for each in row["tokens"] if (size := number(each)) is not None])
    ]
    if not series:
        return None
    window = max(number(row.get("window")) or 0 for row, _ in series)
    drawn: list[tuple[list[Point], str, str]] = []
    for row, sizes in series:
        points: list[Point] = list(enumerate(sizes, start=1))
        natural = max(1, min(len(points), int(number(row.get("natural_turns")) or len(points))))
        agent = str(row.get("agent") or "")
        drawn.append((points[:natural], "measured", agent))
        if natural < len(points):
            drawn.append((points[natural - 1 :], "accelerated", agent))
        turn, size = points[natural - 1]
        slope = number(row.get("tokens_per_turn")) or 0
        if number(row.get("projected_round")) and slope > 0 and size < window:
            last = min(turn + (window - size) / slope, _LARGEST_PLOTTED)
            drawn.append(([(turn, size), (last, size + (last - turn) * slope)], "projected", agent))
    turns, tokens = zip(*(point for points, _, _ in drawn for point in points), strict=True)
    chart = Chart(
        _linear_axis("the agent's turn", max(turns), LEFT, RIGHT),
        _linear_axis("tokens in its request", max(window * 1.1, *tokens), BOTTOM, TOP),
    )
    chart.lines = [chart.mark(*each) for each in reversed(drawn)]
    if window:
        chart.limit, chart.label = chart.y.at(window), f"window: {window:,.0f} tokens"
    return chart


@dataclass(frozen=True)
class Timeline:
    """Each lane's events with their left edge and width, as percentages of the whole width."""

    lanes: dict[str, list[tuple[Event, float, float]]]
    seconds: float
    late_calls: int
    late_from: float | None


def timeline(events: list[Event]) -> Timeline:
    seconds = max(0.1, *(max(each.at, each.until or 0) for each in events))

    def percent(duration: float) -> float:
        return round(100 * max(0, duration) / seconds, 2)

    lanes: dict[str, list[tuple[Event, float, float]]] = {}
    for each in sorted(events, key=lambda each: [*LANES].index(each.lane)):
        width = percent((each.until or each.at) - max(0, each.at))
        lanes.setdefault(LANES[each.lane], []).append((each, percent(each.at), width))
    late = [each for each in events if each.after_stop and each.lane == "provider"]
    late_from = percent(min(each.at for each in late)) if late else None
    return Timeline(lanes, seconds, sum(each.count for each in late), late_from)


def short(value: float) -> str:
    """Formats a number in few characters, such as 164k."""
    if abs(value) >= 1e9:
        return f"{value:.2g}"
    if abs(value) >= 1e6:
        return f"{value / 1e6:.3g}M"
    return f"{value / 1e3:.3g}k" if abs(value) >= 1e4 else f"{value:,.6g}"


def _allowed_hours(row: Mapping[str, Any]) -> Point | None:
    low, high = number(row.get("lowest_hours")), number(row.get("highest_hours"))
    return (low, high) if low and high else None


def _log_axis(title: str, most: float, start: float, end: float) -> Axis:
    decades = math.ceil(math.log10(min(max(most, 10), _LARGEST_PLOTTED)))
    return Axis(title, [10.0**each for each in range(decades + 1)], start, end, logarithmic=True)


def _linear_axis(title: str, most: float, start: float, end: float) -> Axis:
    most = max(most, 5)
    unit = 10 ** math.floor(math.log10(most / 5))
    step = next(unit * each for each in (1, 2, 5, 10, 20) if unit * each * 6 >= most)
    return Axis(title, [step * each for each in range(math.ceil(most / step) + 1)], start, end)
