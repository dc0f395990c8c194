"""Maps a change onto a base run's coverage map, or says why it cannot be mapped."""

import os.path
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mirofish_contracts.reporting.ownership import REPORT_FILE, is_ours
from mirofish_contracts.stack.limits import limits_in
from mirofish_contracts.stack.outline import Outline
from mirofish_contracts.stack.tracing import Line
from mirofish_contracts.tools.impact import files
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.impact.coverage_map import CoverageMap
from mirofish_contracts.tools.impact.edits import Edit, edits_in, in_earlier_version
from mirofish_contracts.tools.locate.sources import Sources, is_product


class Unmappable(Exception):
    """The change needs the whole gate. The message completes "because"."""


@dataclass
class Impact:
    edits: list[Edit] = field(default_factory=list)
    touched: set[Line] = field(default_factory=set)
    """The base run's blocks in which the edits take effect."""
    files: set[str] = field(default_factory=set)
    """The Python files that were edited."""
    frontend: list[str] = field(default_factory=list)
    changed: dict[Line, int] = field(default_factory=dict)
    """The present blocks that were edited, each with its last line."""
    limits: set[int] = field(default_factory=set)
    """The values of the limits that are new or gone."""


def impact_of(change: Change, base: CoverageMap, now: CoverageMap, own: Iterable[Path]) -> Impact:
    """Takes in both the change and whatever else differs from the base run.

    `own` has the suite's own files and folders, which may lie in the checkout.
    """
    _require_same_conditions(base, now)
    sources, impact = change.sources, Impact()
    differing = {name for name, _ in base.files.items() ^ now.files.items()}
    run_files = {file for file, _ in (*base.scenarios.blocks, *base.scenarios.elsewhere)}
    own_paths = [Path(os.path.realpath(each)) for each in own]
    for name in sorted({*differing, *change.files}):
        if _is_the_suites(sources.root / name, sources.root, own_paths):
            continue
        if files.lists_dependencies(name):
            raise Unmappable(f"the dependencies in {name} have changed")
        if name.endswith(".py") and is_product(name):
            _add_python(name, change, base, impact, differs=name in differing)
        elif name not in run_files and files.is_never_read(name, sources):
            continue
        elif files.is_frontend(name):
            impact.frontend.append(name)
            impact.edits.append(Edit(name))
        else:
            raise Unmappable(f"it cannot tell which scenarios depend on {name}")
    return impact


def _require_same_conditions(base: CoverageMap, now: CoverageMap) -> None:
    if base.suite != now.suite:
        raise Unmappable("the base run was made by another version of the suite")
    for name, value in now.conditions.items():
        if base.conditions.get(name) != value:
            raise Unmappable(f"{name} differs from the base run's")
    if missing := sorted({*now.contracts} - {*base.contracts}):
        raise Unmappable(f"the base run did not check {missing[0]}")
    if not base.scenarios.blocks:
        raise Unmappable("the base run did not record which lines ran")


def _is_the_suites(path: Path, root: Path, own: list[Path]) -> bool:
    folders = (each for each in path.parents if each.is_relative_to(root) and each != root)
    is_named = any(path.is_relative_to(each) and not root.is_relative_to(each) for each in own)
    # A report folder may be shared with the fork's own code.
    in_reports = any(is_ours(each / REPORT_FILE) for each in folders) and path.suffix != ".py"
    return is_named or in_reports


def _add_python(
    name: str, change: Change, base: CoverageMap, impact: Impact, *, differs: bool
) -> None:
    sources = change.sources
    if name in base.files and name not in base.outlines:
        raise Unmappable(f"the base run has no outline of {name}")
    in_base, outline = base.outlines.get(name, Outline()), sources[name].outline
    versions = [in_base] if differs else []
    versions += [change.earlier_outline(name)] if name in change.files else []
    if outline is None:
        # It is gone or does not parse, so whatever used it shows that at once.
        impact.edits.append(Edit(name))
        impact.files.add(name)
        return
    for earlier in versions:
        if earlier.effects != outline.effects:
            raise Unmappable(f"{name} runs other code when it is imported, as a new route does")
        for edit in edits_in(name, earlier, sources):
            touched = in_earlier_version(edit.blocks, base.outlines, sources)
            touched |= edit.removed if earlier is in_base else set()
            _require_traceable(edit, touched, outline, base)
            _add_edit(edit, touched, sources, impact)
    texts = [os.fsdecode(change.earlier(name) or b"")] if name in change.files else []
    now = {*limits_in([sources[name].text])}
    for before in [base.limits.get(name, []), *(limits_in([each]) for each in texts)]:
        impact.limits |= {each.value for each in now ^ {*before}}


def _require_traceable(edit: Edit, touched: set[Line], outline: Outline, base: CoverageMap) -> None:
    """Raises unless the map shows every scenario in which the edit takes effect."""
    scenarios, binding = base.scenarios, outline.bindings.get(edit.name)
    if not touched.isdisjoint(scenarios.at_start):
        raise Unmappable(f"{edit} takes effect outside any request, as when the backend starts")
    if touched.isdisjoint(scenarios.blocks) and not touched.isdisjoint(scenarios.elsewhere):
        raise Unmappable(f"{edit} ran in the base run, but in no one scenario")
    # A library may read it, as Flask does a class of settings.
    is_plain = binding and binding.kind != "call" and "." not in edit.name
    if binding and not edit.blocks and not (is_plain and (edit.is_new or binding.kind == "import")):
        raise Unmappable(f"it cannot tell what uses {edit}")


def _add_edit(edit: Edit, touched: set[Line], sources: Sources, impact: Impact) -> None:
    if str(edit) not in map(str, impact.edits):
        impact.edits.append(edit)
    impact.files.add(edit.file)
    impact.touched |= touched
    for block in (sources[edit.file].outline or Outline()).functions.get(edit.name, ()):
        if (edit.file, block.first) in edit.blocks:
            impact.changed[edit.file, block.first] = block.last
