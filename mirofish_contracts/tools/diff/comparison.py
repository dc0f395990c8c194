"""Compares what two runs' stacks did, given the same input.

Both runs play the same seeded scenarios. Whatever varies within one run is left out as random.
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
    NEWLINE,
    TOKENS,
    WORDS,
    Trait,
    Traits,
    traits_in,
)

Run = dict[str, list[Traits]]
"""By the input up to a step: what the stack did there, each time."""
Pair = tuple[Trait, set[Hashable], set[Hashable]]
"""A trait, and its values for one input in the base run and in the head run."""

# The order of a graph's rows, and the posts in a feed, move a prompt's size a little.
_MARGINS = {CALLS: 1.0, TOKENS: 1.1}
_MOST_CHANGES = 200
_ABSENT = "absent"
_NUMBER_OR_ID = re.compile(r"[0-9a-f]+")


def has_histories(folder: Path) -> bool:
    return bool(journal.journals_in(folder))


def changes_between(base: Path, head: Path) -> list[Change]:
    """Compares the histories of two report folders."""
    return differences(_load(base), _load(head))


def _load(folder: Path) -> Run:
    run: Run = defaultdict(list)
    for path in journal.journals_in(folder):
        for entry in journal.read_journal(path):
            if isinstance(entry, journal.Ran):
                for digest, traits in traits_in(entry.history):
                    run[digest].append(traits)
    return run


def differences(base: Run, head: Run) -> list[Change]:
    pairs = [
        (trait, _values(base[digest], trait), _values(head[digest], trait))
        for digest in sorted(base.keys() & head.keys())
        for trait in _traits(base[digest] + head[digest])
    ]
    # A field that is random in one answer is random in every answer that repeats it.
    random_fields: set[str] = set()
    random_words: dict[Trait, set[str]] = defaultdict(set)
    for repeats in (*base.values(), *head.values()):
        for trait in _traits(repeats) if len(repeats) > 1 else ():
            if len(values := _values(repeats, trait)) > 1:
                random_fields.add(trait.field)
            if sets := _word_sets(values):
                random_words[trait] |= frozenset.union(*sets) - frozenset.intersection(*sets)
    found = [*_amounts(pairs), *_wording(pairs, random_words), *_fields(pairs, random_fields)]
    return [
        Change(subject=trait.subject, aspect=trait.aspect, message=f"{trait.subject}: {text}")
        for trait, text in found[:_MOST_CHANGES]
    ]


def _traits(repeats: list[Traits]) -> list[Trait]:
    return sorted({Trait(s, a) for each in repeats for s, aspects in each.items() for a in aspects})


def _values(repeats: list[Traits], trait: Trait) -> set[Hashable]:
    """Returns the trait's values in the repeats that saw its subject."""
    seen = (each[trait.subject] for each in repeats if trait.subject in each)
    return {aspects.get(trait.aspect, _ABSENT) for aspects in seen}


def _word_sets(values: set[Hashable]) -> list[frozenset[str]]:
    return [each for each in values if isinstance(each, frozenset)]


def _amounts(pairs: list[Pair]) -> Iterator[tuple[Trait, str]]:
    """Describes the stages whose number of calls or tokens has changed."""
    old_totals, new_totals = Counter[Trait](), Counter[Trait]()
    for trait, *sides in pairs:
        if margin := _MARGINS.get(trait.aspect):
            old, new = ([n if isinstance(n, int) else 0 for n in side] or [0] for side in sides)
            if min(new) > max(old) * margin or min(old) > max(new) * margin:
                old_totals[trait] += max(old)
                new_totals[trait] += max(new)
    for trait in sorted(old_totals):
        before, after = old_totals[trait], new_totals[trait]
        share = f"{abs(after / before - 1):.0%} " if before else ""
        amount = f"{share}{'more' if after > before else 'fewer'} {trait.aspect}"
        yield trait, f"{amount} in the scenarios that differ: {after:,}, and were {before:,}"


def _wording(pairs: list[Pair], random: dict[Trait, set[str]]) -> Iterator[tuple[Trait, str]]:
    """Describes the stages whose prompts have gained or lost words."""
    changes: dict[Trait, list[dict[str, frozenset[str]]]] = defaultdict(list)
    for trait, before, after in pairs:
        for old, new in zip(_word_sets(before), _word_sets(after), strict=False):
            changes[trait].append({"gained": new - old, "lost": old - new})
    for trait, prompts in sorted(changes.items()):
        parts = []
        for verb in ("gained", "lost"):
            counts = Counter(word for each in prompts for word in each[verb] - random[trait])
            # A number in a prompt's template differs in most prompts, and one in its data in a few.
            common = {word for word in counts if 2 * counts[word] > len(prompts)}
            if words := sorted(w for w in counts if w in common or not _NUMBER_OR_ID.fullmatch(w)):
                noun = "words" if len(words) > 1 else "word"
                parts.append(f"{verb} {len(words)} {noun} ({' '.join(words[:12])})")
        if parts:
            yield trait, f"the prompt {' and '.join(parts)}"


def _fields(pairs: list[Pair], random: set[str]) -> Iterator[tuple[Trait, str]]:
    """Describes the fields of answers, and the options of model calls, that have changed."""
    found: dict[Trait, tuple[Hashable, Hashable]] = {}
    for trait, before, after in pairs:
        is_stable = trait.aspect not in (CALLS, TOKENS, WORDS) and trait.field not in random
        if is_stable and before and after and before != after:
            found.setdefault(trait.without_request, (next(iter(before)), next(iter(after))))
    for trait, (old, new) in sorted(found.items()):
        # A field that was added or removed is listed once, without its children.
        parent = trait.aspect.rpartition(".")[0].removesuffix("[]")
        if _ABSENT not in (old, new) or Trait(trait.subject, parent) not in found:
            yield trait, f"{trait.aspect} {_contrast(old, new)}"


def _contrast(old: Hashable, new: Hashable) -> str:
    if isinstance(old, tuple) and isinstance(new, tuple):
        if len(old) != len(new):
            return f"has {len(new)} values, and had {len(old)}"
        old, new = tuple(Counter(old) - Counter(new)), tuple(Counter(new) - Counter(old))
    before, after = (str(each[0] if isinstance(each, tuple) else each) for each in (old, new))
    return f"is {_lines_only_in(after, before)}, and was {_lines_only_in(before, after)}"


def _lines_only_in(text: str, other: str) -> str:
    shared = set(other.split(NEWLINE))
    own = [line for line in text.split(NEWLINE) if line not in shared]
    return shorten(NEWLINE.join(own) or text, 120)
