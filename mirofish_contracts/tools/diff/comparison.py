"""Sets the stored histories of two runs side by side, and lists how the stack's behaviour differs.

Both runs play the same seeded scenarios. What varies between two plays within one run is chance,
and is compared nowhere.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path

from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.results import Change
from mirofish_contracts.engine import journal
from mirofish_contracts.tools.diff.traits import (
    CALLS,
    LINE_BREAK,
    TOKENS,
    WORDS,
    Trait,
    Traits,
    traits_in,
)

Plays = dict[str, list[Traits]]
"""By the input up to a step: what the stack did there, each time."""

# The order of a graph's rows, and the posts in a feed, move a prompt's size a little.
_SIZE_TOLERANCE = 0.1
_MOST_CHANGES = 200
_ABSENT = "absent"
_NUMBER_OR_ID = re.compile(r"[0-9a-f]+")


def has_histories(folder: Path) -> bool:
    return bool(journal.journals_in(folder))


def changes_between(base: Path, head: Path) -> list[Change]:
    """Each is a report folder."""
    return differences(_plays(base), _plays(head))


def differences(base: Plays, head: Plays) -> list[Change]:
    shared = sorted(base.keys() & head.keys())
    pairs = [(base[each], head[each]) for each in shared]
    plays = [*base.values(), *head.values()]
    changes = [*_amounts(pairs), *_wording(pairs, plays), *_values(pairs, plays)]
    return changes[:_MOST_CHANGES]


def _plays(folder: Path) -> Plays:
    plays: Plays = defaultdict(list)
    for path in journal.journals_in(folder):
        for entry in journal.read_journal(path):
            if isinstance(entry, journal.Ran):
                for given, traits in traits_in(entry.history):
                    plays[given].append(traits)
    return plays


Pairs = list[tuple[list[Traits], list[Traits]]]


def _samples(plays: list[Traits], trait: Trait) -> set[Hashable]:
    """A play that did not see the subject says nothing of it."""
    seen = (each[trait.subject] for each in plays if trait.subject in each)
    return {aspects.get(trait.aspect, _ABSENT) for aspects in seen}


def _traits(*plays: Traits) -> list[Trait]:
    return sorted({Trait(s, a) for each in plays for s, aspects in each.items() for a in aspects})


def _values(pairs: Pairs, plays: list[list[Traits]]) -> Iterator[Change]:
    # A field that is random in one answer is random in every answer that repeats it.
    varying = {
        trait.field
        for own in plays
        if len(own) > 1
        for trait in _traits(*own)
        if len(_samples(own, trait)) > 1
    }
    found: dict[Trait, tuple[Hashable, Hashable]] = {}
    for base, head in pairs:
        for trait in _traits(*base, *head):
            before, after = _samples(base, trait), _samples(head, trait)
            is_steady = trait.aspect not in (CALLS, TOKENS, WORDS) and trait.field not in varying
            if is_steady and before and after and before != after:
                found.setdefault(trait.general, (before.pop(), after.pop()))
    for trait, (old, new) in sorted(found.items()):
        # What lies inside a field that came or went, came or went with it.
        parent = trait.aspect.rpartition(".")[0].removesuffix("[]")
        if _ABSENT not in (old, new) or Trait(trait.subject, parent) not in found:
            yield _change(trait, f"{trait.aspect} {_contrast(old, new)}")


def _contrast(old: Hashable, new: Hashable) -> str:
    if isinstance(old, tuple) and isinstance(new, tuple):
        gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
        if len(old) != len(new):
            return f"has {len(new)} values, and had {len(old)}"
        old, new = next(iter(gone)), next(iter(come))
    old, new = (each[0] if isinstance(each, tuple) else each for each in (old, new))
    return f"is {_apart(str(new), str(old))}, and was {_apart(str(old), str(new))}"


def _apart(text: str, other: str) -> str:
    """Of a text of several lines, those that the other lacks."""
    shared = set(other.split(LINE_BREAK))
    own = [line for line in text.split(LINE_BREAK) if line not in shared]
    return shorten(LINE_BREAK.join(own) or text, 120)


def _amounts(pairs: Pairs) -> Iterator[Change]:
    totals: dict[Trait, list[float]] = defaultdict(lambda: [0, 0])
    differing = set()
    for base, head in pairs:
        for trait in _traits(*base, *head):
            if trait.aspect not in (CALLS, TOKENS):
                continue
            old, new = (
                [n if isinstance(n, int) else 0 for n in _samples(own, trait)] or [0]
                for own in (base, head)
            )
            margin = 1 + _SIZE_TOLERANCE * (trait.aspect == TOKENS)
            if min(new) > max(old) * margin or min(old) > max(new) * margin:
                differing.add(trait)
                totals[trait][0] += max(old)
                totals[trait][1] += max(new)
    for trait in sorted(differing):
        before, after = totals[trait]
        share = f"{abs(after / before - 1):.0%} " if before else ""
        amount = f"{share}{'more' if after > before else 'fewer'} {trait.aspect}"
        text = f"{amount} in the scenarios that differ: {after:,.0f}, and were {before:,.0f}"
        yield _change(trait, text)


def _wording(pairs: Pairs, plays: list[list[Traits]]) -> Iterator[Change]:
    def vocabularies(own: list[Traits], subject: str) -> list[frozenset[str]]:
        return [w for w in _samples(own, Trait(subject, WORDS)) if isinstance(w, frozenset)]

    varying: dict[str, set[str]] = defaultdict(set)
    for own in plays:
        for subject in {subject for each in own for subject in each}:
            for one in (samples := vocabularies(own, subject)):
                varying[subject] |= one ^ samples[0]
    compared: Counter[str] = Counter()
    gained: dict[str, Counter[str]] = defaultdict(Counter)
    lost: dict[str, Counter[str]] = defaultdict(Counter)
    for base, head in pairs:
        for subject in base[0].keys() & head[0].keys():
            for old, new in zip(
                vocabularies(base, subject), vocabularies(head, subject), strict=False
            ):
                compared[subject] += 1
                gained[subject].update(new - old - varying[subject])
                lost[subject].update(old - new - varying[subject])
    for subject, times in sorted(compared.items()):
        parts = [
            f"{verb} {len(words)} word{'s' * (len(words) > 1)} ({' '.join(words[:12])})"
            for verb, counts in (("gained", gained[subject]), ("lost", lost[subject]))
            if (words := _telling(counts, times))
        ]
        if parts:
            yield _change(Trait(subject, WORDS), f"the prompt {' and '.join(parts)}")


def _telling(counts: Counter[str], times: int) -> list[str]:
    """A number in a prompt's own text differs in most plays, and one in its data in a few."""
    return sorted(w for w, n in counts.items() if 2 * n > times or not _NUMBER_OR_ID.fullmatch(w))


def _change(trait: Trait, text: str) -> Change:
    return Change(subject=trait.subject, aspect=trait.aspect, message=f"{trait.subject}: {text}")
