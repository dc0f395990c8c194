"""Collects and runs properties. Under xdist there is one of these in each worker process."""

import math
import os
import threading
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from mirofish_contracts.core.contract import matching
from mirofish_contracts.core.plan import Plan, Property
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.engine import suite
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.engine.explorer import Explorer
from mirofish_contracts.engine.generator import keep_caches_in
from mirofish_contracts.engine.happy_path import HappyPath
from mirofish_contracts.engine.loading import LoadingQueue
from mirofish_contracts.engine.recorder import Recorder
from mirofish_contracts.engine.replay_file import load_replay, replay_files
from mirofish_contracts.pytest_plugin.controller import IS_PROPERTY
from mirofish_contracts.pytest_plugin.overlap import Overlap, may_overlap
from mirofish_contracts.pytest_plugin.property_run import PropertyRun
from mirofish_contracts.pytest_plugin.schedule import longest_first, shard_of, share_of_budget
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.reporting.baseline import load_baseline
from mirofish_contracts.stack.services.oasis import ForkServer
from mirofish_contracts.stack.tracing import Tracing
from mirofish_contracts.tools import coverage
from mirofish_contracts.tools.locate import Locator

_DEFAULT_SECONDS = 10
# Shrinking may take this much of what the budget has left after a property's own share.
_OVERTIME = 0.3
_ATTEMPT = pytest.StashKey[PropertyRun]()


class Worker:
    def __init__(self, config: pytest.Config, plan: Plan, shared: SharedFolder) -> None:
        self._plan = plan
        self._shared = shared
        self._diff_base = config.option.diff_base
        self._workers = getattr(config, "workerinput", {}).get("workercount", 1)
        baseline = plan.settings.baseline and load_baseline(plan.settings.baseline)
        self._knows = baseline.knows if baseline else lambda violation_id, place: False
        self._properties: dict[pytest.Item, Property] = {}
        self._following: pytest.Item | None = None
        self._bench: tuple[Executor, HappyPath] | None = None
        self._lock = threading.Lock()
        self._overlap = Overlap(
            self._begin, lambda item: self._properties[item].seconds, on=may_overlap(plan.settings)
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        keep_caches_in(self._shared.folder / f"hypothesis-{os.getpid()}")
        paths = [str(path.resolve()) for path in self._plan.settings.extensions]
        session.config.args += [path for path in paths if path not in session.config.args]

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(
        self, module_path: Path, parent: pytest.Collector
    ) -> pytest.Module | None:
        """pytest would import ours as `tests`, which is a fork's name, and an extension twice."""
        path = module_path.resolve()
        is_extension = path in (each.resolve() for each in self._plan.settings.extensions)
        if not is_extension and path.parent != (suite.ROOT / "tests").resolve():
            return None
        module = pytest.Module.from_parent(parent, path=module_path)
        module.obj = suite.load_file(
            path, path.stem if is_extension else f"mirofish_suite_{path.stem}"
        )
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
        yield
        names = shard_of(relevant, *self._plan.shard or (1, 1))
        for item, each in self._properties.items():
            each.selected = each.name in names and item in items
        by_name = {each.name: item for item, each in self._properties.items()}
        chosen = [by_name[each.name] for each in longest_first(relevant) if each.selected]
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
        if self._overlap.covers(request.node):
            return None  # It gets its explorer when it begins, which may have been earlier.
        request.node.stash[_ATTEMPT] = attempt = self._begin(request.node)
        return attempt.explorer

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool | None:
        if not self._overlap.covers(pyfuncitem):
            return None
        attempt = self._overlap.run(pyfuncitem, lambda: self._after(pyfuncitem))
        if attempt.record.executor.restarts and self._overlap.happened:
            # A backend that died or hung took every property on it along. Now they take turns.
            self._overlap.end(self._close_executor)
            self._bench = None
            attempt = self._overlap.run_alone(pyfuncitem)
        attempt.tell_pytest()
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        attempt = item.stash.get(_ATTEMPT, None)
        if attempt is None:
            return (yield)
        with attempt.recorded():
            yield
        attempt.tell_pytest()

    def pytest_sessionfinish(self) -> None:
        self._overlap.end(self._close_executor)

    def _after(self, item: pytest.Item) -> Iterator[pytest.Item]:
        """What this process runs next. One of several workers takes more while it has room."""
        items = item.session.items
        position = items.index(item)
        worker = getattr(item.config, "workerinput", {}).get("workerid")
        if not worker:
            yield from items[position + 1 :]
        elif not self._shared.holds(position, worker):  # Another of xdist's schedulers deals.
            yield from filter(None, [self._following])
        else:
            for index in range(position + 1, len(items)):
                if self._shared.holds(index, worker, take=self._overlap.has_room()):
                    yield items[index]

    def _begin(self, item: pytest.Item) -> PropertyRun:
        current = self._properties[item]
        with self._lock:
            if not self._bench:
                settings, queue = self._plan.settings, LoadingQueue(self._shared.folder)
                server = ForkServer(self._plan.fork_server) if self._plan.fork_server else None
                lines = self._shared.folder / coverage.FOLDER if settings.coverage else None
                executor = Executor(
                    settings,
                    self._shared.time_left,
                    workers=self._workers,
                    queue=queue,
                    fork_server=server,
                    tracing=Tracing(lines),
                    locator=Locator.of(settings, self._diff_base),
                )
                self._bench = executor, HappyPath(executor)
            executor, happy_path = self._bench

        def save(evidence: RunReport) -> None:
            self._shared.post_evidence(current.name, evidence)

        record = Recorder(
            current.name,
            set(current.contracts),
            plan=self._plan,
            executor=executor,
            happy_path=happy_path,
            knows=self._knows,
            save=save,
            is_first=self._shared.is_first,
        )
        end, latest = self._claim(current)
        explorer = Explorer(
            record, share=lambda: end - time.monotonic(), overtime=lambda: latest - time.monotonic()
        )
        return PropertyRun(record, explorer, self._shared)

    def _close_executor(self) -> None:
        with self._lock:
            if self._bench:
                self._bench[0].close()

    def _claim(self, current: Property) -> tuple[float, float]:
        """When the property's share of the budget ends, and when its overtime does."""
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
    return any((suite.ROOT / "tests").resolve().is_relative_to(path) for path in named)
