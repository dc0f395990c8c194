"""A checkout's change since a commit: its edits, and copies of the checkout without them."""

import ast
import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.results import Location
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.stack.changes import changed_lines
from mirofish_contracts.stack.checkout import find_checkout, git
from mirofish_contracts.stack.outline import Outline, outline_of
from mirofish_contracts.stack.tracing import Line
from mirofish_contracts.tools.impact.edits import Edit, block_at, edits_in
from mirofish_contracts.tools.impact.files import is_frontend
from mirofish_contracts.tools.locate.sources import Sources, is_product


class Change:
    def __init__(self, sources: Sources, commit: str | None) -> None:
        """Without a commit, it is empty."""
        self.sources, self.commit = sources, commit
        self._earlier: dict[str, bytes | None] = {}

    @classmethod
    def since(cls, ref: str, sources: Sources, *, option: str = "") -> "Change":
        """From where the branch left `ref`. Only a ref that an `option` named must exist."""
        commit = git(sources.root, "merge-base", "--end-of-options", ref, "HEAD")
        if not commit and option:
            raise InputError(
                f"git cannot compare {sources.root} with {ref!r}. Give {option} a commit that the "
                "checkout has fetched, with the history that leads from it."
            )
        return cls(sources, commit.strip() if commit else None)

    @cached_property
    def files(self) -> list[str]:
        """Those that differ, committed or not, and the new ones that git does not ignore."""
        if not self.commit:
            return []
        root, plain = self.sources.root, ("--name-only", "-z", "--no-renames", "--relative")
        differing = (git(root, "diff", *plain, self.commit, "--") or "").split("\0")
        untracked = (git(root, "ls-files", "-z", "--others", "--exclude-standard") or "").split(
            "\0"
        )
        return sorted({*differing, *({*untracked} & {*self.sources.every_name})} - {""})

    def earlier(self, file: str) -> bytes | None:
        if file not in self._earlier:
            text = git(self.sources.root, "cat-file", "blob", f"{self.commit}:./{file}")
            self._earlier[file] = None if text is None else os.fsencode(text)
        return self._earlier[file]

    def earlier_outline(self, file: str) -> Outline:
        return outline_of(self.earlier(file) or b"") or Outline()

    @cached_property
    def edits(self) -> list[Edit]:
        found = [Edit(file) for file in self.files if is_frontend(file)]
        for file in (each for each in self.files if each.endswith(".py") and is_product(each)):
            if self.sources[file].outline:
                found += edits_in(file, self.earlier_outline(file), self.sources)
            elif self.sources[file].syntax_error():
                found.append(Edit(file))
        return found

    def suspects(self, ran: Collection[Line], *, in_a_browser: bool) -> list[Edit]:
        """Returns the edits that took effect in a scenario.

        A new function or import does so only through the edit that uses it.
        """
        own = (each for each in self.edits if not (each.is_new or self._is_an_import(each)))
        return [
            each
            for each in own
            if (
                not each.blocks.isdisjoint(ran)
                if each.name
                else in_a_browser or not is_frontend(each.file)
            )
        ]

    def _is_an_import(self, edit: Edit) -> bool:
        binding = self.earlier_outline(edit.file).bindings.get(edit.name) if edit.name else None
        return bool(binding and binding.kind == "import")

    def location(self, edit: Edit, ran: Collection[Line], why: str) -> Location:
        """Returns the edit's first changed line, and one that ran if there is one."""
        file = self.sources[edit.file]
        if number := file.syntax_error():
            return self.sources.location((edit.file, number), "changed", "it does not parse")
        first, last = _span(file.text, edit.name) or (1, len(file.lines))
        own = [n for n in self._changed_lines(edit.file) if first <= n <= last] or [first]

        def is_idle(number: int) -> tuple[bool, bool]:
            block = block_at(file.outline or Outline(), edit.name, number) if edit.name else None
            is_code = file.line(number) and not file.line(number).startswith(("#", "//"))
            return bool(block and (edit.file, block.first) not in ran), not is_code

        return self.sources.location((edit.file, min(own, key=is_idle)), "changed", why)

    def is_in(self, edit: Edit, location: Location) -> bool:
        if edit.file != location.file or not edit.name:
            return edit.file == location.file
        span = _span(self.sources[edit.file].text, edit.name)
        return bool(span and span[0] <= location.line <= span[1] and not edit.is_new)

    def has_changed(self, line: Line) -> bool:
        return line[0] in self.files and line[1] in self._changed_lines(line[0])

    def _changed_lines(self, file: str) -> list[int]:
        return sorted(self._lines.get(file, ()))

    @cached_property
    def _lines(self) -> dict[str, set[int]]:
        return changed_lines(self.sources.root, self.commit or "HEAD", with_removals=True)

    @contextlib.contextmanager
    def undone(self, settings: Settings, edit: Edit | None = None) -> Iterator[Settings]:
        """Yields the settings for a copy of the checkout without that edit, or without any."""
        checkout = find_checkout(settings)
        with tempfile.TemporaryDirectory(prefix="mirofish-contracts-") as scratch:
            checkout.copy_to(copy := Path(scratch))
            if (modules := checkout.path / "frontend/node_modules").is_dir():
                (copy / "frontend").mkdir(exist_ok=True)
                (copy / "frontend/node_modules").symlink_to(modules)
            # Only what was copied may be restored, and never a .env.
            listed = {*self.sources.every_name}
            for file in [edit.file] if edit else self.files:
                content = self._without(edit) if edit and edit.name else self.earlier(file)
                if content is None:
                    (copy / file).unlink(missing_ok=True)
                elif file in listed or file.endswith(".py"):
                    (copy / file).parent.mkdir(parents=True, exist_ok=True)
                    (copy / file).write_bytes(content)
            yield settings.model_copy(update={"stack": scratch, "stack_python": checkout.python})

    def _without(self, edit: Edit) -> bytes:
        old, new = self.earlier(edit.file) or b"", (self.sources.root / edit.file).read_bytes()
        was, now = _span(old, edit.name), _span(new, edit.name)
        if not (was and now):
            return old
        lines = new.splitlines(keepends=True)
        lines[now[0] - 1 : now[1]] = [*old.splitlines(keepends=True)[was[0] - 1 : was[1]], b"\n"]
        return b"".join(lines)


_parsed = lru_cache(maxsize=16)(ast.parse)


def _span(source: str | bytes, name: str) -> tuple[int, int] | None:
    """Returns the first and the last line of what defines a qualified name."""
    if not name:
        return None
    nodes: list[ast.AST] = [_parsed(source)]
    for part in name.split("."):
        nodes = [e for node in nodes for e in ast.iter_child_nodes(node) if _name_of(e) == part]
    found = (each for each in nodes if isinstance(each, ast.stmt))
    return next(((each.lineno, each.end_lineno or each.lineno) for each in found), None)


def _name_of(node: ast.AST) -> str | None:
    match node:
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return getattr(node, "name", None)
