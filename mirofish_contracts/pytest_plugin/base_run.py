"""What a run is compared with: the commit before the change, and an earlier run."""

import argparse
import os.path
from pathlib import Path

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.plan import Plan
from mirofish_contracts.core.results import Change as Difference
from mirofish_contracts.core.settings import FILE_NAME
from mirofish_contracts.reporting import baseline
from mirofish_contracts.reporting.ownership import LAST_GATE
from mirofish_contracts.tools import diff
from mirofish_contracts.tools.impact.change import Change
from mirofish_contracts.tools.impact.coverage_map import CoverageMap
from mirofish_contracts.tools.impact.impact import Impact, Unmappable, impact_of
from mirofish_contracts.tools.locate.sources import Sources


class BaseRun:
    def __init__(self, options: argparse.Namespace, plan: Plan, sources: Sources) -> None:
        self._options, self._plan, settings = options, plan, plan.settings
        self.is_wanted = options.changed is not None
        """Whether `--changed` was given."""
        self._named = Path(os.path.expanduser(options.base)) if options.base else None
        self._folder = self._named or settings.report_dir
        if self.is_wanted and self._folder.resolve() == settings.report_dir.resolve():
            self._named = None
        self._check_options()
        self.map = CoverageMap.load(self._folder) if self.is_wanted else None
        self.change = self._change(sources)

    def _check_options(self) -> None:
        options, settings, named = self._options, self._plan.settings, self._named
        is_usable = named and (diff.has_histories(named) or (named / LAST_GATE).is_dir())
        if named and (named.resolve() == settings.report_dir.resolve() or not is_usable):
            raise InputError(
                f"--base {named} is this run's own report folder, or holds no stored "
                "histories. Name the report folder of an earlier run."
            )
        rivals = {
            "the nightly profile": settings.profile == "nightly",
            "a stack given by URL": settings.stack_url,
            "--shard": options.shard,
            "-k or -m": options.keyword or options.markexpr,
            "--collect-only": options.collectonly,
        }
        for name in (name for name, given in rivals.items() if given and self.is_wanted):
            raise InputError(f"--changed does not go with {name}. Drop one of them.")

    def _change(self, sources: Sources) -> Change:
        if self._plan.settings.stack_kind != "checkout":
            if self._options.changed:
                raise InputError("--changed REF needs a checkout. Name it with --stack.")
            return Change(sources, None)
        if self._options.changed:
            return Change.since(self._options.changed, sources, option="--changed")
        refs = (self._options.diff_base, self.map and self.map.commit, "HEAD")
        changes = (Change.since(each, sources) for each in refs if each)
        return next((each for each in changes if each.commit), Change(sources, None))

    def impact(self, now: CoverageMap) -> tuple[CoverageMap, Impact]:
        """Raises `Unmappable` if the change needs the whole gate."""
        if not self.map:
            raise Unmappable(f"{self._folder} holds no earlier whole gate to choose scenarios by")
        settings = self._plan.settings
        own = [settings.report_dir, self._folder, settings.example_database, settings.pins]
        own += [*settings.extensions, *filter(None, (settings.baseline, settings.openapi_overlay))]
        own += [self.change.sources.root / name for name in (FILE_NAME, baseline.FILE_NAME)]
        own.append(Path(os.path.expanduser(self._options.settings or FILE_NAME)))
        return self.map, impact_of(self.change, self.map, now, own)

    def differences(self, digest: diff.Digest | None, *, is_selective: bool) -> list[Difference]:
        """Returns how this run's behaviour differs from the base run's, if there is one."""
        if is_selective and not (digest and digest.steps):
            return []
        if is_selective and digest and (last := diff.Digest.load(self._folder / LAST_GATE)):
            return diff.changes(last, digest)
        return (
            diff.changes_between(self._named, self._plan.settings.report_dir) if self._named else []
        )
