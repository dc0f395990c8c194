"""Scenarios that vary the request's time horizon, and the model's hours and other numbers."""

import math

from hypothesis import strategies as st
from pydantic import JsonValue

from mirofish_contracts.core.scenario import DEFAULT_REQUEST, Scenario
from mirofish_contracts.core.script import DEFAULT_HOURS, HOURS, MINUTES, Script
from mirofish_contracts.core.steps import PREPARED, AwaitAgents, Start
from mirofish_contracts.pipeline.ranges import DOCUMENTED, Range

_HOURS_IN = {"hours": 1, "days": 24, "weeks": 168, "months": 720, "years": 8760}
_CHINESE_UNITS = dict(zip(_HOURS_IN, ("小时", "天", "周", "个月", "年"), strict=True))
_RUSSIAN_UNITS = dict(zip(_HOURS_IN, ("ч", "дн.", "нед.", "мес.", "г."), strict=True))
_WORDS = {
    "English": "zero one two three four five six seven eight nine ten".split(" "),  # noqa: SIM905
    "Chinese": list("零一两三四五六七八九十"),
    "Russian": "ноль один два три четыре пять шесть семь восемь девять десять".split(" "),  # noqa: SIM905
}
# What real models chose when a request had no horizon.
_UNPROMPTED_HOURS = (72, 96, 120, 144)
# Each is a stage, a field and a good value.
_NUMERIC_FIELDS = (
    ("time-config", HOURS, 72),
    ("time-config", MINUTES, 60),
    ("time-config", "agents_per_hour_max", 3),
    ("time-config", "peak_hours", 20),
    ("agent-config", "activity_level", 1),
    ("agent-config", "active_hours", 9),
)
# /start announces its rounds at once, so no runner has to load. `counted_run` checks the claim.
_STARTED = (*PREPARED, Start(trusted=True))


def horizon(amount: int, unit: str, *, language: str = "English", words: bool = False) -> Scenario:
    """A request with that horizon. The model takes it literally, as real ones do."""
    spelt = _WORDS[language][abs(amount)] if words and abs(amount) <= 10 else abs(amount)
    past = amount < 0
    if language == "Chinese":
        phrase = f"{'过去' if past else '未来'}{spelt}{_CHINESE_UNITS[unit]}"
        request = f"预测{phrase}小镇的反应。"
    elif language == "Russian":
        phrase = f"за {'прошедшие' if past else 'следующие'} {spelt} {_RUSSIAN_UNITS[unit]}"
        request = f"Спрогнозируйте реакцию города {phrase}"
    else:
        noun = unit.removesuffix("s") if abs(amount) == 1 else unit
        phrase = f"over the {'last' if past else 'next'} {spelt} {noun}"
        request = f"{DEFAULT_REQUEST.removesuffix('.')} {phrase}."
    script = Script(replies={"time-config": {HOURS: amount * _HOURS_IN[unit]}})
    return Scenario(request=request, horizon=phrase, script=script, steps=_STARTED)


def answering(field: str, value: JsonValue, *, stage: str = "time-config") -> Scenario:
    return Scenario(script=Script(replies={stage: {field: value}}), steps=_STARTED)


@st.composite
def phrased_horizons(draw: st.DrawFn) -> Scenario:
    """Horizons that shrink towards 72 hours, so a counterexample ends at the range's edge."""
    reach = draw(st.sampled_from((10**7, 120, 2400, 20_000)))
    hours = DEFAULT_HOURS + draw(st.integers(-96, reach))
    # A unit longer than the horizon would round a legal one up, and shrinking would stop there.
    coarsest = max(1, min(draw(st.sampled_from(list(_HOURS_IN.values()))), abs(hours)))
    unit = [name for name, size in _HOURS_IN.items() if size <= coarsest][-1]
    language, words = draw(st.sampled_from(list(_WORDS))), draw(st.booleans())
    return horizon(math.ceil(hours / _HOURS_IN[unit]), unit, language=language, words=words)


def horizons() -> st.SearchStrategy[Scenario]:
    absent = st.sampled_from(_UNPROMPTED_HOURS).map(lambda hours: answering(HOURS, hours))
    return st.one_of(phrased_horizons(), absent)


def round_lengths() -> st.SearchStrategy[Scenario]:
    return st.integers(-120, 1440).map(lambda offset: answering(MINUTES, 60 + offset))


def around_the_limits() -> list[Scenario]:
    return [
        answering(field, int(limit) + step)
        for field, (low, high) in DOCUMENTED.items()
        for limit, step in ((low, -1), (low, 0), (high, 0), (high, 1))
    ]


def outside(stated: Range, *, above: bool, by: int = 1) -> Scenario:
    value = int(stated.high) + by if above else math.ceil(stated.low) - by
    return answering(stated.field, value, stage=stated.stage)


def counted_run(legal: Range, *, above: bool) -> Scenario:
    """An answer just outside the range. If the stack claims to limit it, the rounds are counted."""
    script = outside(legal, above=above).script.model_copy(update={"agents": 1})
    return Scenario(script=script, steps=(*PREPARED, Start()))


def answers_outside(stated: Range, *, above: bool) -> st.SearchStrategy[Scenario]:
    """Answers on one side of a range, at any distance from it."""
    return st.integers(1, 10**4).map(lambda by: outside(stated, above=above, by=by))


def run_with(field: str, value: JsonValue, *, stage: str = "time-config") -> Scenario:
    """Runs on that answer until an agent acts: a runner can crash on what /start accepted."""
    steps = (*PREPARED, Start(max_rounds=2), AwaitAgents())
    return Scenario(script=Script(replies={stage: {field: value}}), steps=steps)


@st.composite
def mistyped_answers(draw: st.DrawFn) -> Scenario:
    stage, field, good = draw(st.sampled_from(_NUMERIC_FIELDS))
    wrong: tuple[JsonValue, ...] = (str(good), None, good + 0.5, f"about {good}", [[good]], True)
    return run_with(field, draw(st.sampled_from(wrong)), stage=stage)
