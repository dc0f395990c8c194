"""Compares what two runs' stacks did, given the same input.

Both runs play the same seeded scenarios. Whatever varies within one run is left out as random.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from mirofish_contracts.core.results import Change
from mirofish_contracts.engine import journal
from mirofish_contracts.tools.diff.differences import Difference, differences_in
from mirofish_contracts.tools.diff.digest import Digest, digests_of
from mirofish_contracts.tools.diff.traits import Form, Trait

_FORMS = get_args(Form)
_FEW = 0.15
# Where a subject first shows in the pipeline. Any other comes last.
_PIPELINE = (
    *("ontology calls", "/ontology/", "extraction", "relations", "resolution", "/api/graph/"),
    *(
        "/entities/",
        "profile calls",
        "/profiles",
        "-config calls",
        "/config",
        "/prepare",
        "/create",
    ),
    *("/start", "agent calls", "/actions", "/posts", "/comments", "/run-status", "/timeline"),
    *("interview calls", "/interview", "/api/simulation/", " calls", "/api/report/", " /"),
)


def has_histories(folder: Path) -> bool:
    return bool(journal.journals_in(folder))


def changes_between(base: Path, head: Path) -> list[Change]:
    """Compares the histories of two report folders."""
    return changes(*digests_of(base, head))


def changes(old: Digest, new: Digest) -> list[Change]:
    """Returns each difference once, with those that follow from it."""
    shared = sorted(old.steps.keys() & new.steps.keys())
    differing = [name for name in shared if old.steps[name][0][2] != new.steps[name][0][2]]
    random = {*_random_traits(old), *_random_traits(new)} if differing else set()
    merged: dict[tuple[str, ...], Difference] = {}
    pairs = [(old.outcomes(name)[0], new.outcomes(name)[0]) for name in differing]
    # A change renumbers the agents in most scenarios, and a tie in a few.
    renumbered = sum(before.numbering != after.numbering for before, after in pairs)
    is_by_chance = renumbered < len(shared) * _FEW
    for before, after in pairs:
        is_renumbered = before.numbering != after.numbering
        for found in differences_in(before.traits, after.traits, is_renumbered=is_renumbered):
            is_luck = is_renumbered and is_by_chance and found.form == "wording"
            if not is_luck and _name(found) not in random:
                found.position = after.position
                kept = merged.setdefault((found.subject, *found.trait[1:]), found)
                kept.scenarios.add(after.scenario)
                if found.form in ("wording", "fields"):
                    kept.lost, kept.gained = kept.lost | found.lost, kept.gained | found.gained
    return _folded(sorted(merged.values(), key=_rank))


def _random_traits(run: Digest) -> Iterator[tuple[str, ...]]:
    for first, *others in (run.outcomes(name) for name, own in run.steps.items() if own[1:]):
        for other in others:
            is_renumbered = first.numbering != other.numbering
            yield from map(
                _name, differences_in(first.traits, other.traits, is_renumbered=is_renumbered)
            )


def _name(difference: Difference) -> tuple[str, ...]:
    """A field that is random in one answer is random in every answer that repeats it."""
    trait: Trait = difference.trait
    name = trait.field.rpartition(".")[2]
    is_local = "." not in trait.field or name in ("status", "count", "content", "name")
    return (trait.form, difference.subject, trait.field) if is_local else (trait.form, name)


def _rank(difference: Difference) -> tuple[object, ...]:
    subject = difference.subject
    stage = next((n for n, sign in enumerate(_PIPELINE) if sign in subject), len(_PIPELINE))
    return stage, _FORMS.index(difference.form), difference.position, difference.trait


def _folded(differences: list[Difference]) -> list[Change]:
    causes: list[tuple[Difference, set[object], Change]] = []
    for each in differences:
        phrase, details = each.describe()
        message, tokens = f"{each.subject}: {phrase}", each.tokens()
        for cause, known, change in causes:
            if tokens & known or _explains(cause, each):
                change.follows.append(message)
                known |= tokens
                break
        else:
            aspect = each.trait.field or each.form
            change = Change(subject=each.subject, aspect=aspect, message=message, follows=details)
            causes.append((each, {*tokens}, change))
    return [change for _, _, change in causes]


def _explains(cause: Difference, later: Difference) -> bool:
    """Whether the later one is a mere figure, in scenarios whose content had changed before."""
    numbers = [value for _, value in (*later.lost, *later.gained)] if later.form == "values" else []
    is_figure = later.form in ("amount", "size") or (
        bool(numbers) and not any('"' in n for n in numbers)
    )
    is_same_place = cause.subject == later.subject and cause.form in ("rows", "content")
    moves_figures = cause.form in ("status", "rows", "content") or (
        cause.form == "amount" and later.subject.split("/")[2:3] == ["graph"]
    )
    if later.form == "size" and cause.subject == later.subject:
        return True
    in_same_scenarios = bool(cause.scenarios & later.scenarios)
    return in_same_scenarios and (is_same_place or (is_figure and moves_figures))
