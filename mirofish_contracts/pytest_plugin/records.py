"""Joins the workers' records of a run, and stores them beside its histories."""

from collections.abc import Sequence
from pathlib import Path

from mirofish_contracts.core.plan import Property
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.plays import Plays
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.tools.diff import Digest


def save_digest(shared: SharedFolder, properties: Sequence[Property], report_dir: Path) -> None:
    """Stores the digest of the run's behaviour, unless a part of it is missing."""
    whole = Digest(suite=suite.version())
    for name in sorted(each.name for each in properties if each.selected):
        if not (part := shared.posted(Digest, name)):
            return
        whole.absorb(part)
    whole.save(report_dir)


def plays_of(shared: SharedFolder, properties: Sequence[Property]) -> Plays:
    whole = Plays()
    for name in sorted(each.name for each in properties):
        whole.absorb(shared.posted(Plays, name) or Plays())
    # They were added as they ended, and a selection must not depend on that.
    whole.plays.sort(key=lambda each: (each.property, each.scenario))
    return whole
