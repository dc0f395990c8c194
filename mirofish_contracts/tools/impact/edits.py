"""Splits a change into edits, and finds the blocks of code in which each takes effect."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from mirofish_contracts.stack.outline import Block, Outline
from mirofish_contracts.stack.tracing import Line
from mirofish_contracts.tools.locate.sources import Sources


@dataclass
class Edit:
    """A function or a module-level name that differs, or a file that has no outline."""

    file: str
    name: str = ""
    is_function: bool = False
    is_new: bool = False
    blocks: set[Line] = field(default_factory=set)
    """The present blocks that it changes, or that use the name."""
    removed: set[Line] = field(default_factory=set)
    """The earlier version's blocks that are gone."""

    def __str__(self) -> str:
        return f"{self.name} in {self.file.rpartition('/')[2]}" if self.name else self.file


class Alignment:
    """Matches the blocks of two versions of a function."""

    def __init__(self, old: Sequence[Block], new: Sequence[Block]) -> None:
        self._new = new
        self.changed: set[int] = set()
        """The new version's blocks that differ, or after which one is gone."""
        self.removed: set[int] = set()
        self._earlier: dict[int, set[int]] = {}
        self._inserted: set[int] = set()
        before, after = ([each.fingerprint for each in side] for side in (old, new))
        matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
        for kind, start, end, first, last in matcher.get_opcodes():
            for index in range(first, last):
                same = {start + index - first} if kind == "equal" else {*range(start, end)}
                self._earlier[index] = same
            if kind != "equal":
                self.changed |= {*range(first, last)} or {max(first - 1, 0)} & {*range(len(new))}
                self.removed.update(range(start, end))
                self._inserted.update(range(first, last) if last - first > end - start else ())

    def earlier(self, index: int) -> set[int]:
        """Returns the old blocks of which one ran wherever that new block would."""
        after = self._new[index].after
        if index not in self._inserted:
            return self._earlier[index]
        return self._earlier[index] | (self.earlier(after) if after >= 0 else {0})


def edits_in(file: str, old: Outline, sources: Sources) -> Iterator[Edit]:
    """Yields how a Python file differs from an earlier outline of it."""
    new = sources[file].outline or Outline()
    for name in {**old.functions, **new.functions}:
        before, after = old.functions.get(name, []), new.functions.get(name, [])
        alignment = Alignment(before, after)
        if alignment.changed or alignment.removed:
            edit = Edit(file, name, is_function=True, is_new=not before)
            edit.blocks = {(file, after[each].first) for each in alignment.changed}
            edit.removed = {(file, before[each].first) for each in alignment.removed}
            # A new method may override another, without any change to its callers.
            edit.blocks |= set() if before else _users(file, name, sources, set())
            yield edit
    for name in {**old.bindings, **new.bindings}:
        was, now = old.bindings.get(name), new.bindings.get(name)
        if not (was and now and was.fingerprint == now.fingerprint):
            yield Edit(file, name, is_new=not was, blocks=_users(file, name, sources, set()))


def _users(file: str, name: str, sources: Sources, seen: set[tuple[str, str]]) -> set[Line]:
    """Returns the blocks that mention a name, also by way of other module-level names."""
    seen.add((file, name))
    binding = (sources[file].outline or Outline()).bindings.get(name)
    owner, _, word = name.rpartition(".")
    is_local = binding and binding.kind == "import" and not file.endswith("__init__.py")
    # Python itself calls a special method, and a constructor sets a field.
    is_implicit = word.startswith("__") or (binding and binding.kind == "field")
    words = [word, owner.rpartition(".")[2]] if owner and is_implicit else [word]
    found: set[Line] = set()
    pattern = rf"\b(?:{'|'.join(map(re.escape, words))})\b"
    for user, number in sources.search(pattern, [file] if is_local else sources.named(".py")):
        outline = sources[user].outline or Outline()
        if block := block_at(outline, sources[user].function_at(number), number):
            found.add((user, block.first))
        for other, each in outline.bindings.items():
            is_derived = each.first <= number <= each.last and each.kind != "import"
            if is_derived and (user, other) not in seen:
                found |= _users(user, other, sources, seen)
    return found


def block_at(outline: Outline, function: str, number: int) -> Block | None:
    """Returns the block that holds a line of that function. A signature counts for the first."""
    while function and function not in outline.functions:
        function = function.rpartition(".")[0]
    blocks = outline.functions.get(function, [])
    holding = (each for each in blocks if each.first <= number <= each.last)
    return next(holding, blocks[0] if blocks else None)


def in_earlier_version(
    lines: set[Line], earlier: Mapping[str, Outline], sources: Sources
) -> set[Line]:
    """Returns the earlier version's blocks that stand for these present ones."""
    found: set[Line] = set()
    for file in {file for file, _ in lines} & earlier.keys():
        for name, blocks in (sources[file].outline or Outline()).functions.items():
            wanted = [index for index, each in enumerate(blocks) if (file, each.first) in lines]
            if wanted and (old := earlier[file].functions.get(name)):
                alignment = Alignment(old, blocks)
                found |= {
                    (file, old[e].first) for index in wanted for e in alignment.earlier(index)
                }
    return found
