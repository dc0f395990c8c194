"""Decides whether a stack admits a failure, in any field and any language.

An admission is an error, or the fault's canary, or something that the same stack does not say on
the happy path and that is evidently about the failure.
"""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any

from contracts.support.evidence import KnownFailure, figures_in, is_measurement
from contracts.support.schema import documented_fields
from mirofish_contracts.core.contract import Broken, Finding, Held, Unsure
from mirofish_contracts.core.data import values_in
from mirofish_contracts.core.history import Act, Exchange, HappyPathAnswers, History
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.outcomes import KNOWN_STATUSES, LIVE, WORKING, state_of
from mirofish_contracts.core.script import ANSWER_WORD, ERROR_WORD, REPORT_FACT
from mirofish_contracts.pipeline import routes
from mirofish_contracts.pipeline.canaries import canaries_in

Path = tuple[str, ...]
"""The keys that lead to a value. A list's items share the key `[]`."""

_UNCLEAR = (
    "the stack says something that may or may not be about that. "
    "To admit it, quote the error, count what was lost, or set a flag"
)
_NOTHING_TO_COMPARE = (
    "only a run without errors can show whether the fork's own fields admit that. "
    "Inspect this run together with one"
)

_NOT_VIEWS = (routes.ENVIRONMENT, routes.ACTIONS)
# Ids, times, paths and counts differ between any two answers.
_VARIABLE = re.compile(r"(?<![\w:.+/-])(?=[\w:.+/-]*(?:[\d/]|[a-f]{8}))[\w:.+/-]+", re.ASCII)
_FIGURE = re.compile(r"\d+(?:[.,/]\d+)*")
# Words are compared by their beginnings, so that "0 nodes" says no more than "1 node".
_STEM = 4
_SHORTEST_ECHO = 5


def admits_trouble(history: History, *acts: Act, figure: int | None = None) -> bool | None:
    """Whether any view that the acts read admits a failure. None if that is unclear.

    A past run may have no good run to compare with. Then a fork's own field counts only if it
    holds the `figure` of what was lost.
    """
    comparison, failure = _Comparison(history, acts), KnownFailure.of(history, acts, figure)
    signs: list[bool | None] = []
    for key, view in _views(acts):
        if view.reason or ERROR_WORD in str(view.body):
            return True
        if key in history.healthy.answers:
            signs += [failure.is_reported_by(*new) for new in comparison.new_values(key, view)]
        elif history.stored:
            signs += [
                str(figure) in _figures(value) or None
                for path, value in _leaves(view.data)
                if _is_added(path[:1])
                and _has_content(value)
                and failure.is_reported_by(path, _parsed(value), []) is not False
            ]
    return any(signs) or (None if None in signs else False)


def unless_admitted(
    history: History, broken: Broken, *acts: Act, figure: int | None = None
) -> Finding:
    """Returns the violation, unless the acts' views admit the loss that it describes, or might."""
    admitted = admits_trouble(history, *acts, figure=figure)
    if admitted is False:
        return replace(broken, seen=f"{broken.seen}, and the stack gives no error or warning")
    return Held(broken.place) if admitted else unclear(history, broken.seen)


def unclear(history: History, loss: str) -> Unsure:
    """The finding for a loss that the stack may or may not have admitted."""
    is_alone = history.stored and not history.healthy.answers
    return Unsure(f"{loss}, and {_NOTHING_TO_COMPARE if is_alone else _UNCLEAR}")


def silence(history: History, act: Act) -> dict[str, float]:
    """The extent of a job's loss. A known loss that is no longer reported fails the gate."""
    is_reported = act.outcome == "failed" or admits_trouble(history, act)
    return {"reported (1) or silent (2)": 1 if is_reported else 2}


def admits_loss(history: History, act: Act, lost: Collection[object]) -> bool | None:
    """Whether the act's views admit losing these canaries. None if that is unclear.

    The input differs from the happy path's, so a fork's own remarks on it differ anyway.
    """
    comparison, doubtful = _Comparison(history, [act]), False
    failure = KnownFailure.of(history, [act], len(lost))
    missing = {each for thing in lost for each in canaries_in(thing)}
    for key, view in _views([act]):
        if view.reason or ERROR_WORD in str(view.body):
            return True
        now, usual = _by_path(view.body), _by_path(*history.healthy.answers.get(key, []))
        for path, value, values in comparison.new_values(key, view):
            if named := set(canaries_in(now[path])):
                # A field that also holds canaries that arrived is content, not an admission.
                if named <= missing:
                    return True
            elif not _is_added(_field(path)) or not any(map(_is_remark, usual.get(path, []))):
                if reported := failure.is_reported_by(path, value, values):
                    return True
                doubtful |= reported is None
            elif not is_measurement(path, value):
                # Remarks that were replaced just follow the input. An added one may not.
                doubtful |= "[]" not in path or all(each in now[path] for each in usual[path])
    return None if doubtful else False


def states_figures(history: History, act: Act) -> bool:
    """Whether the stack's own words or numbers in a result differ from the happy path's."""
    comparison = _Comparison(history, [act], figures=True)
    return any(
        not is_measurement(path, value)
        for key, view in _views([act])
        for path, value, _ in comparison.new_values(key, view)
    )


def _views(acts: Iterable[Act]) -> Iterator[tuple[str, Exchange]]:
    """Yields the answers that could admit something, each with its key on the happy path."""
    for act in acts:
        for answer in act.last_answers():
            if answer.accepted and answer.data and answer.route not in _NOT_VIEWS:
                yield HappyPathAnswers.key(act, answer), answer


class _Comparison:
    """Finds what an answer says that the same stack's answers on the happy path do not."""

    def __init__(self, history: History, acts: Iterable[Act], *, figures: bool = False) -> None:
        self._history, self._with_figures = history, figures
        replied = list(values_in([_parsed(reply) for reply in history.healthy.replies]))
        self._model_fields = {name for each in replied for name in mapping(each)}
        self._model_texts = {v for v in replied if isinstance(v, str) and len(v) >= _SHORTEST_ECHO}
        scenario = history.scenario
        given = [scenario.request, *(f"{each.name} {each.text}" for each in scenario.documents)]
        calls = [c for act in acts for c in history.calls if act.began <= c.at <= act.ended]
        self._echoes = self._terms([*given, *(_parsed(call.reply) for call in calls)])
        # What differs even between two answers on the happy path means nothing.
        self._volatile = {
            (key, path)
            for key, (first, *others) in history.healthy.answers.items()
            for other in map(_by_path, others)
            for path, values in _by_path(first).items()
            if self._terms(values) != self._terms(other.get(path, values))
        }

    def new_values(self, key: str, view: Exchange) -> Iterator[tuple[Path, Any, list[Any]]]:
        """Yields each new value, with its path and the happy path's values there."""
        bodies = self._history.healthy.answers.get(key)
        if not bodies:
            return
        usual, state = _by_path(*bodies), self._history.state(view)
        usual_state = state_of(mapping(bodies[0].get("data")))
        # MiroFish's own fields differ anyway during a job, and between two past runs.
        only_fork_fields = self._history.stored or state in {*WORKING, *LIVE} - {usual_state}
        # The happy path has one run only, so other routes must show which of a fork's fields vary.
        volatile = {path for at, path in self._volatile if at == key or _is_added(_field(path))}
        for path, value in _leaves(view.body):
            if path in volatile or self._model_fields.intersection(_field(path)):
                continue
            if only_fork_fields and not _is_added(path[1:2] or path):
                continue
            now, before = _parsed(value), [_parsed(each) for each in usual.get(path, [])]
            if self._is_new(path, now, before):
                yield path, now, before

    def _is_new(self, path: Path, value: Any, usual: list[Any]) -> bool:
        if isinstance(value, str):
            holds_answer = ANSWER_WORD in value or REPORT_FACT in value
            # A field for the model's text may hold a fallback's instead, which admits nothing.
            if value in KNOWN_STATUSES or (self._is_content(usual) and not holds_answer):
                return False
            # "0 failed" may have become "3 failed".
            zeros = [figures_in(each).count(0) for each in usual if isinstance(each, str)]
            has_risen = bool(zeros) and figures_in(value).count(0) < min(zeros)
            return has_risen or bool(self._terms([value]) - self._terms(usual) - self._echoes)
        if not _is_added(_field(path)) or value is None or path[-1].endswith("_id"):
            return False
        if self._with_figures:
            return value not in usual
        if not any(usual):
            return bool(value) or (path[-1] == "[]" and not usual)
        # A flag that was true, or a share that was 1, has fallen.
        was_whole = all(each is True or (type(each) is float and each == 1) for each in usual)
        return was_whole and isinstance(value, int | float) and 0 <= value < 1

    def _is_content(self, values: list[Any]) -> bool:
        texts = [each for each in values if isinstance(each, str)]
        return any(any(t in each for t in self._model_texts) for each in texts)

    def _terms(self, values: Iterable[Any]) -> set[str]:
        """The word stems in the values, and their figures if those are compared."""
        leaves = [leaf for value in values for _, leaf in _leaves(value)]
        text = _VARIABLE.sub(" ", " ".join(each for each in leaves if isinstance(each, str)))
        words = {word[:_STEM] for word in re.findall(r"[^\W\d_]+", text.casefold())}
        return words.union(*map(_figures, leaves)) if self._with_figures else words


def _is_added(names: Iterable[str]) -> bool:
    """Whether the fields are a fork's additions. MiroFish's own keep their usual meaning."""
    return documented_fields().isdisjoint(names)


def _field(path: Path) -> Path:
    """The last named key of a path, if it has one."""
    return tuple(name for name in path if name != "[]")[-1:]


def _has_content(value: Any) -> bool:
    value = _parsed(value)
    return bool(_VARIABLE.sub("", value).strip() if isinstance(value, str) else value)


def _is_remark(value: Any) -> bool:
    return isinstance(_parsed(value), str) and _has_content(value)


def _figures(value: Any) -> set[str]:
    runs = (run.strip(".:") for run in _VARIABLE.findall(str(value)))
    return {run for run in runs if _FIGURE.fullmatch(run)}


def _parsed(value: Any) -> Any:
    """Parses a string that holds JSON, as model replies and some numbers and flags do."""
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
