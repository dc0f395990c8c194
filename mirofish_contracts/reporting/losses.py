"""Compares the claims that a baseline has learned with those of a run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mirofish_contracts.core import claims
from mirofish_contracts.core.claims import AMOUNT, AND, OUTCOME, SCALES, VARIES, Claims

Learned = dict[str, Claims]
"""By the scenario's title."""

NOT_REACHED = "was not reached"
# A rewording moves the point at which a long text is cut.
_ABOUT = 0.75
_PLAYS = 2


class Loss(NamedTuple):
    scenario: str
    place: str
    aspect: str
    was: str
    now: str

    @property
    def is_figure(self) -> bool:
        return bool(claims.FIGURE.fullmatch(self.was))

    @property
    def has_other_ones(self) -> bool:
        """Whether as many arrive as before, but not the same."""
        return self.was.partition(" #")[0] == self.now.partition(" #")[0]


def losses_in(scenario: str, before: Claims, plays: Sequence[Claims]) -> list[Loss]:
    """Returns what every play of the scenario has lost."""
    first, *others = ({each[:4]: each for each in _lost(scenario, before, now)} for now in plays)
    # A figure or a choice that differs from play to play is decided by chance.
    return [
        loss
        for key, loss in first.items()
        if all(key in other for other in others)
        and (all(o[key] == loss for o in others) or not (loss.is_figure or loss.has_other_ones))
    ]


def needs_another_play(scenario: str, before: Claims, plays: Sequence[Claims]) -> bool:
    """A loss counts only if it shows twice."""
    return 0 < len(plays) < _PLAYS and bool(losses_in(scenario, before, plays))


def _lost(scenario: str, before: Claims, now: Claims) -> Iterator[Loss]:
    # Scripted actions and questions name agents by number, so another order changes much.
    renumbered = before.get(claims.SCENARIO, {}) not in ({}, now.get(claims.SCENARIO))
    for place in before:
        step, there = place.partition(": ")[0], now.get(place, {})
        outcome, step_outcome = there.get(OUTCOME, ""), now.get(step, {}).get(OUTCOME, "")
        if outcome.startswith(claims.FAILS):
            yield Loss(scenario, place, OUTCOME, claims.SUCCEEDS, outcome)
        elif place == step and place not in now:
            yield Loss(scenario, place, OUTCOME, claims.SUCCEEDS, NOT_REACHED)
        is_by_number = claims.BY_NUMBER in outcome or step.startswith("question")
        # A request that was not sent has no answer, but a prompt that was not sent is lost.
        is_due = there or (step_outcome and place.endswith(" prompts"))
        has_failed = claims.FAILS in (outcome.partition(" ")[0], step_outcome.partition(" ")[0])
        if place == claims.SCENARIO or has_failed or not is_due or (renumbered and is_by_number):
            continue
        for aspect, text in _expanded(before, place).items():
            current = [*filter(None, there.get(aspect, "").split(AND))]
            for claim in text.split(AND) if text != VARIES else ():
                instead = _instead(claim, current)
                if instead is not None and not (renumbered and _depends_on_numbers(claim, aspect)):
                    yield Loss(scenario, place, aspect, claim, instead)


def _expanded(learned: Claims, place: str) -> dict[str, str]:
    """A place's aspects with their claims, including those of the place that it is like."""
    own = dict(learned.get(place, {}))
    others = {name: each for name, each in learned.items() if name != place}  # Ends any cycle.
    inherited = _expanded(others, own.pop(claims.LIKE)) if claims.LIKE in own else {}
    dropped = own.pop(claims.UNLIKE, "").split(AND)
    return {k: v for k, v in inherited.items() if k not in dropped} | own


def _depends_on_numbers(claim: str, aspect: str) -> bool:
    is_status = re.fullmatch(r"is \D+", claim)
    is_measure = (claims.FIGURE.fullmatch(claim) and not is_status) or AMOUNT.fullmatch(claim)
    # Which kinds of action succeed, and so which fields their rows have, depends on their target.
    return bool(
        is_measure or claims.times_in(claim) or claim in claims.ORDERS or "action" in aspect
    )


def _instead(claim: str, current: list[str]) -> str | None:
    """Returns what the run has in the claim's place, or None if the claim still holds."""
    if claim in current or claims.ANY in current:
        return None
    if often := claims.times_in(claim):
        return next((each for each in current if (claims.times_in(each) or 0) > often), None)
    for scale in (each for each in SCALES if claim in each):
        return next((each for each in current if each in scale), None)
    if old := AMOUNT.fullmatch(claim):
        alike = (
            m for m in map(AMOUNT.fullmatch, current) if m and m.group(1, 3) == old.group(1, 3)
        )
        if not (new := next(alike, None)):
            return None if claims.ALL in current else ""
        least = int(old[2]) * (_ABOUT if old[1] == "about " else 1)
        has_others = new[2] == old[2] and old[4] and new[4] != old[4]
        return new[0] if int(new[2]) < least or has_others else None
    form = AMOUNT if claim == claims.ALL else re.compile("(is|counts|rows) .*")
    rivals = filter(form.fullmatch, current if claim == claims.ALL or form.match(claim) else ())
    return next(rivals, "")


def learned_from(plays: Mapping[str, Sequence[Claims]], earlier: Learned) -> Learned:
    """Returns the claims worth keeping. A scenario that did not end keeps its earlier ones."""
    learned = dict(earlier)
    for title, own in sorted(plays.items()):
        before = earlier.get(title, {})
        ended = [now for now in own if not _was_cut_short(title, before, now)]
        learned[title] = _condensed(ended, before) if ended else before
    return dict(sorted(learned.items()))


def _was_cut_short(title: str, before: Claims, now: Claims) -> bool:
    """Whether a deadline or an error of the suite ended the play, as opposed to a failed step."""
    outcomes = [each.now for each in _lost(title, before, now) if each.aspect == OUTCOME]
    return outcomes[:1] == [NOT_REACHED]


def _condensed(plays: list[Claims], before: Claims) -> Claims:
    """Keeps what all plays agree on. A place that is listed succeeds, so that needs no claim."""
    agreed: Claims = {}
    kept: Claims = {}
    for place, aspects in plays[0].items():
        if any(each.get(place, {}).get(OUTCOME, "").startswith(claims.FAILS) for each in plays):
            continue
        own, earlier = {}, _expanded(before, place)
        for aspect, text in aspects.items():
            texts = {each[place].get(aspect) for each in plays if place in each}
            worthy = [each for each in text.split(AND) if _is_worth_keeping(each, text.split(AND))]
            if len(texts) > 1 or earlier.get(aspect) == VARIES:
                own[aspect] = VARIES
            elif worthy:
                own[aspect] = AND.join(worthy)
        spellings = (_like(name, model, own) for name, model in agreed.items())
        kept[place] = min([own, *spellings], key=lambda each: len(str(each)))
        agreed[place] = own
    return kept


def _like(name: str, model: dict[str, str], own: dict[str, str]) -> dict[str, str]:
    """Spells a place's claims by how they differ from another's."""
    dropped = AND.join(each for each in model if each not in own)
    changed = {aspect: text for aspect, text in own.items() if model.get(aspect) != text}
    return {claims.LIKE: name} | ({claims.UNLIKE: dropped} if dropped else {}) | changed


def _is_worth_keeping(claim: str, beside: list[str]) -> bool:
    is_implied = (claim == claims.ARRIVES and claims.ALL in beside) or (
        claim.startswith("is ") and claims.COUNTS in beside
    )
    # Of two hashes of the same values, the first says more.
    is_implied |= claim in [each for each in beside if re.match(r"\d+ value", each)][1:]
    # A figure that is still at its default may be one that the stack forgets to set.
    is_void = claim in (
        "success",
        claims.SUCCEEDS,
        claims.BY_NUMBER,
        claims.ANY,
        claims.OFTEN,
        "is 0",
        "is False",
    )
    return not (is_implied or is_void or any(claim == scale[-1] for scale in SCALES))
