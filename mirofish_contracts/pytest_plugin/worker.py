"""Collects and runs properties. Under xdist there is one of these in each worker process."""

import math
import time
from collections.abc import Generator
from itertools import filterfalse
from pathlib import Path

import pytest

from mirofish_contracts.core.contract import matching
from mirofish_contracts.core.plan import Plan, Property
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.explorer import Explorer
from mirofish_contracts.engine.replay_file import load_replay, replay_files
from mirofish_contracts.pytest_plugin.controller import IS_PROPERTY
from mirofish_contracts.pytest_plugin.overlap import Overlap
from mirofish_contracts.pytest_plugin.property_run import PropertyRun
from mirofish_contracts.pytest_plugin.property_runs import PropertyRuns
from mirofish_contracts.pytest_plugin.schedule import longest_first, partition, share_of_budget
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder

_DEFAULT_SECONDS = 10
# Shrinking may take this much of what the budget has left after a property's own share.
_OVERTIME = 0.3
_RUN = pytest.StashKey[PropertyRun]()


class Worker:
    def __init__(self, config: pytest.Config, plan: Plan, shared: SharedFolder) -> None:
        self._plan = plan
        self._shared = shared
        self._workers = getattr(config, "workerinput", {}).get("workercount", 1)
        self._runs = PropertyRuns(plan, shared, workers=self._workers)
        self._properties: dict[pytest.Item, Property] = {}
        self._begun: set[str] = set()
        self._following: pytest.Item | None = None
        # A nightly run gives each property its turn, and a running stack gets little load.
        may_overlap = plan.settings.profile == "gate" and not plan.settings.stack_url
        self._overlap = Overlap(self._start, enabled=may_overlap)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        paths = [str(path.resolve()) for path in self._plan.settings.extensions]
        session.config.args += [path for path in paths if path not in session.config.args]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(
        self, module_path: Path, parent: pytest.Collector
    ) -> pytest.Module | None:
        """Imports our properties and the extensions under names that cannot clash with a fork's."""
        path = module_path.resolve()
        is_extension = path in (each.resolve() for each in self._plan.settings.extensions)
        if not is_extension and path.parent != suite.TESTS:
            return None
        module = pytest.Module.from_parent(parent, path=module_path)
        module.obj = suite.load_properties(path)
        return module

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "pin" in metafunc.fixturenames:
            pins = []
            for path in replay_files(self._plan.settings.pins):
                replay = load_replay(path)
                mark = pytest.mark.contracts(replay.contract)
                pins.append(pytest.param(replay, marks=mark, id=path.stem))
            metafunc.parametrize("pin", pins)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        for item in items:
            if mark := item.get_closest_marker("contracts"):
                ids = sorted(matching(mark.args).intersection(self._plan.contracts))
                seconds = mark.kwargs.get("seconds", _DEFAULT_SECONDS)
                self._properties[item] = Property(f"{item.path.stem}::{item.name}", ids, seconds)
        relevant = [each for each in self._properties.values() if each.contracts]
        shard, shards = self._plan.shard or (1, 1)
        shard_of = partition(relevant, shards)
        ours = [each for each in relevant if shard_of[each.name] == shard]
        # xdist sends a whole group to one worker, which can then start its properties early.
        group_of = partition(ours, self._workers)
        for item, each in self._properties.items():
            if each.name in group_of and self._overlap.covers(item):
                item.add_marker(pytest.mark.xdist_group(f"part{group_of[each.name]}"))
        yield
        for item, each in self._properties.items():
            each.selected = each.name in group_of and item in items
        by_name = {each.name: item for item, each in self._properties.items()}
        chosen = [by_name[each.name] for each in longest_first(relevant) if each.selected]
        chosen.sort(key=lambda item: not self._overlap.covers(item))
        # An extension's ordinary tests still run. The pins' property has no marker without pins.
        chosen += [
            i for i in items if i not in self._properties and not i.name.endswith("[NOTSET]")
        ]
        config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
        items[:] = chosen
        if not _names_whole_suite(config):
            relevant.append(
                Property("files that were not named", [*self._plan.contracts], 0, False)
            )
        self._shared.post_properties(relevant)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        self._following = nextitem

    @pytest.fixture
    def explore(self, request: pytest.FixtureRequest) -> Explorer | None:
        """Runs scenarios against the stack, and has the contracts judge them."""
        if request.node not in self._properties:
            pytest.fail("Mark the test with @pytest.mark.contracts('the.contract-id').", False)
        request.node.user_properties.append((IS_PROPERTY, True))
        if self._began_elsewhere(request.node):
            pytest.fail("its worker died", pytrace=False)
        if self._overlap.covers(request.node):
            return None  # `Overlap` calls the property itself, perhaps has already.
        request.node.stash[_RUN] = run = self._start(request.node)
        return run.explorer

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if not self._overlap.covers(pyfuncitem):
            return None
        later = filterfalse(self._began_elsewhere, self._later_items(pyfuncitem))
        run = self._overlap.run(pyfuncitem, later)
        if run.recorder.executor.restarts and len(self._overlap.runs) > 1:
            # A backend that died or hung failed all its properties. Retry them one at a time.
            self._overlap.disable(self._runs.close)
            self._runs.reset()
            run = self._overlap.run_now(pyfuncitem)
        run.report_to_pytest()
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        run = item.stash.get(_RUN, None)
        if run is None:
            return (yield)
        with run.recorded():
            yield
        run.report_to_pytest()

    def pytest_sessionfinish(self) -> None:
        self._overlap.disable(self._runs.close)

    def _began_elsewhere(self, item: pytest.Item) -> bool:
        """Whether a worker that died had begun it. Its evidence stands, so it is not run again."""
        name = self._properties[item].name if item in self._properties else None
        return name in self._shared.claims() and name not in self._begun

    def _later_items(self, item: pytest.Item) -> list[pytest.Item]:
        """The items that this process is sure to be given after this one."""
        later = item.session.items[item.session.items.index(item) + 1 :]
        if not hasattr(item.config, "workerinput"):
            return later
        # With another --dist, any later item may go to another worker.
        if not item.config.getoption("loadgroup", False):
            return []
        group = item.get_closest_marker("xdist_group")
        return [each for each in later if each.get_closest_marker("xdist_group") == group]

    def _start(self, item: pytest.Item) -> PropertyRun:
        current = self._properties[item]
        self._begun.add(current.name)
        return self._runs.start(current, *self._claim(current))

    def _claim(self, current: Property) -> tuple[float, float]:
        """Marks the property as started. Returns the ends of its share and of its overtime."""
        now, left = time.monotonic(), self._shared.time_left()
        seconds = left
        if self._plan.settings.profile == "nightly":
            claims = self._shared.claims()
            waiting = [each for each in self._properties.values() if each.selected]
            seconds = share_of_budget(
                current,
                self._properties.get(self._following) if self._following else None,
                unstarted=[each for each in waiting if each.name not in (*claims, current.name)],
                busy_for={name: until - now for name, until in claims.items()},
                workers=self._workers,
                left=left,
            )
        self._shared.claim(current.name, now + seconds)
        overtime = (left - seconds) * _OVERTIME if math.isfinite(left) else 0
        return now + seconds, now + seconds + overtime


def _names_whole_suite(config: pytest.Config) -> bool:
    named = [Path(config.invocation_params.dir, each).resolve() for each in config.args]
    return any(suite.TESTS.is_relative_to(path) for path in named)
