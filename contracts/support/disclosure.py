"""Whether a stack owns up to trouble, in whatever field and language.

An admission carries an error or the word that was planted in the fault. Or it is something that
the same stack's healthy answer does not say, with evidence that it is about the trouble.
"""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from contracts.support.evidence import Trouble, figures_in
from contracts.support.schema import documented_fields
from mirofish_contracts.core.contract import Unsure
from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Act, Exchange, HappyPathAnswers, History
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.outcomes import KNOWN_STATUSES, LIVE, WORKING, state_of
from mirofish_contracts.core.script import ANSWER_WORD, ERROR_WORD, REPORT_FACT
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in

Path = tuple[str, ...]
"""The keys that lead to a value. A list's items share the step `[]`."""

_UNCLEAR = (
    "the stack says something that may or may not be about that. "
    "To admit it, quote the error, count what was lost, or set a flag"
)
_NO_HEALTHY_RUN = (
    "no healthy run beside it shows whether the fork's own fields admit that. "
    "Inspect it together with one"
)

_NOT_VIEWS = (routes.ENVIRONMENT, routes.ACTIONS)
# Ids, times, paths and counts differ between any two answers.
_VARIABLE = re.compile(r"(?<![\w:.+/-])(?=[\w:.+/-]*(?:[\d/]|[a-f]{8}))[\w:.+/-]+", re.ASCII)
_FIGURE = re.compile(r"\d+(?:[.,/]\d+)*")
# Words are compared by their beginnings, so that "0 nodes" says no more than "1 node".
_STEM = 4
_SHORTEST_ECHO = 5


def admits_trouble(history: History, *acts: Act, figure: int | None = None) -> bool | None:
    """Whether any view that the acts read owns up. None where that cannot be told.

    Past runs may have no healthy one beside them. Then only the `figure` of what was lost shows
    that a field of a fork's own is about the loss.
    """
    healthy, trouble = _Comparison(history, acts), Trouble.of(history, acts, figure)
    told: list[bool | None] = []
    for key, view in _views(acts):
        if view.reason or ERROR_WORD in str(view.body):
            return True
        if key in history.healthy.answers:
            told += [trouble.is_told_by(*news) for news in healthy.news_in(key, view)]
        elif history.stored:
            told += [
                str(figure) in _figures(value) or None
                for path, value in _leaves(view.data)
                if _is_own(path[:1])
                and _said(value)
                and trouble.is_told_by(path, _parsed(value), []) is not False
            ]
    return any(told) or (None if None in told else False)


def unclear(history: History, loss: str) -> Unsure:
    """The verdict where `admits_trouble` cannot tell."""
    is_alone = history.stored and not history.healthy.answers
    return Unsure(f"{loss}, and {_NO_HEALTHY_RUN if is_alone else _UNCLEAR}")


def silence(history: History, act: Act) -> dict[str, float]:
    """The extent of a job's loss, by which a known one that goes silent fails the gate."""
    is_reported = act.outcome == "failed" or admits_trouble(history, act)
    return {"reported (1) or silent (2)": 1 if is_reported else 2}


def admits_loss(history: History, act: Act, lost: Collection[object]) -> bool | None:
    """Whether the act's views own up to losing those things of a world. None where unsure.

    A world has other input than the healthy run, so a fork's own remarks on it differ anyway.
    """
    healthy, doubtful = _Comparison(history, [act]), False
    trouble = Trouble.of(history, [act], len(lost))
    missing = {each for thing in lost for each in canaries_in(thing)}
    for key, view in _views([act]):
        if view.reason:
            return True
        now, usual = _by_path(view.body), _by_path(*history.healthy.answers.get(key, []))
        for path, value, values in healthy.news_in(key, view):
            if named := set(canaries_in(now[path])):
                # What holds things that arrived is content.
                if named <= missing:
                    return True
            elif not _is_own(_field(path)) or not any(map(_is_remark, usual.get(path, []))):
                if told := trouble.is_told_by(path, value, values):
                    return True
                doubtful |= told is None
            elif not trouble.is_measured_by(path, value):
                # A list of remarks that were replaced follows the input. One that grew may not.
                doubtful |= "[]" not in path or all(each in now[path] for each in usual[path])
    return None if doubtful else False


def states_figures(history: History, act: Act) -> bool:
    """Whether the stack's own words or numbers in a result differ from the happy path's."""
    healthy, trouble = _Comparison(history, [act], figures=True), Trouble.of(history, [act])
    return any(
        not trouble.is_measured_by(path, value)
        for key, view in _views([act])
        for path, value, _ in healthy.news_in(key, view)
    )


def _views(acts: Iterable[Act]) -> Iterator[tuple[str, Exchange]]:
    for act in acts:
        for answer in act.last_answers():
            if answer.accepted and answer.data and answer.route not in _NOT_VIEWS:
                yield HappyPathAnswers.key(act, answer), answer


class _Comparison:
    def __init__(self, history: History, acts: Iterable[Act], *, figures: bool = False) -> None:
        self._history, self._with_figures = history, figures
        said = list(values_in([_parsed(reply) for reply in history.healthy.replies]))
        self._model_fields = {name for each in said for name in mapping(each)}
        self._model_texts = {v for v in said if isinstance(v, str) and len(v) >= _SHORTEST_ECHO}
        scenario = history.scenario
        given = [scenario.request, *(f"{each.name} {each.text}" for each in scenario.documents)]
        calls = [c for act in acts for c in history.calls if act.began <= c.at <= act.ended]
        self._echoes = self._terms([*given, *(_parsed(call.reply) for call in calls)])
        # What differs even between two healthy answers means nothing.
        self._volatile = {
            (key, path)
            for key, (first, *others) in history.healthy.answers.items()
            for other in map(_by_path, others)
            for path, values in _by_path(first).items()
            if self._terms(values) != self._terms(other.get(path, values))
        }

    def news_in(self, key: str, view: Exchange) -> Iterator[tuple[Path, Any, list[Any]]]:
        """Each value that the healthy answers lack, with its path and their values there."""
        bodies = self._history.healthy.answers.get(key)
        if not bodies:
            return
        usual, state = _by_path(*bodies), self._history.state(view)
        settled = state not in (*WORKING, *LIVE) or state == state_of(
            mapping(bodies[0].get("data"))
        )
        # A run is walked only once, so the other routes must tell of a fork's own fields.
        volatile = {path for its, path in self._volatile if its == key or _is_own(_field(path))}
        for path, value in _leaves(view.body):
            if path in volatile or self._model_fields.intersection(_field(path)):
                continue
            # A view of work in progress differs anyway, in the fields that MiroFish has. So do two
            # past runs, which had different input.
            if (not settled or self._history.stored) and not _is_own(path[1:2] or path):
                continue
            now, before = _parsed(value), [_parsed(each) for each in usual.get(path, [])]
            if self._is_news(path, now, before):
                yield path, now, before

    def _is_news(self, path: Path, value: Any, usual: list[Any]) -> bool:
        if isinstance(value, str):
            holds_answer = ANSWER_WORD in value or REPORT_FACT in value
            # A field for the model's text may hold a fallback's instead, which admits nothing.
            if value in KNOWN_STATUSES or (self._is_content(usual) and not holds_answer):
                return False
            # "0 failed" may have become "3 failed".
            zeros = [figures_in(each).count(0) for each in usual if isinstance(each, str)]
            has_risen = bool(zeros) and figures_in(value).count(0) < min(zeros)
            return has_risen or bool(self._terms([value]) - self._terms(usual) - self._echoes)
        if not _is_own(_field(path)) or value is None or path[-1].endswith("_id"):
            return False
        if self._with_figures:
            return value not in usual
        if not any(usual):
            return bool(value) or (path[-1] == "[]" and not usual)
        # All was well, or whole, and now is not.
        was_whole = all(each is True or (type(each) is float and each == 1) for each in usual)
        return was_whole and isinstance(value, int | float) and 0 <= value < 1

    def _is_content(self, values: list[Any]) -> bool:
        texts = [each for each in values if isinstance(each, str)]
        return any(any(t in each for t in self._model_texts) for each in texts)

    def _terms(self, values: Iterable[Any]) -> set[str]:
        leaves = [leaf for value in values for _, leaf in _leaves(value)]
        text = _VARIABLE.sub(" ", " ".join(each for each in leaves if isinstance(each, str)))
        words = {word[:_STEM] for word in re.findall(r"[^\W\d_]+", text.casefold())}
        return words.union(*map(_figures, leaves)) if self._with_figures else words


def _is_own(names: Iterable[str]) -> bool:
    """Whether the names are a fork's own. MiroFish's counts and flags keep their meaning."""
    return documented_fields().isdisjoint(names)


def _field(path: Path) -> Path:
    return tuple(name for name in path if name != "[]")[-1:]


def _said(value: Any) -> bool:
    value = _parsed(value)
    return bool(_VARIABLE.sub("", value).strip() if isinstance(value, str) else value)


def _is_remark(value: Any) -> bool:
    return isinstance(_parsed(value), str) and _said(value)


def _figures(value: Any) -> set[str]:
    runs = (run.strip(".:") for run in _VARIABLE.findall(str(value)))
    return {run for run in runs if _FIGURE.fullmatch(run)}


def _parsed(value: Any) -> Any:
    """Numbers and flags come as text too, and the model's replies hold JSON."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _leaves(each, (*path, key))
    elif isinstance(value, list):
        for each in value:
            yield from _leaves(each, (*path, "[]"))
    else:
        yield path, value


def _by_path(*bodies: Any) -> dict[Path, list[Any]]:
    values = defaultdict(list)
    for body in bodies:
        for path, value in _leaves(body):
            values[path].append(value)
    return values
