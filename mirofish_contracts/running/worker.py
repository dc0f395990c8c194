"""Collects and runs properties. Under xdist there is one of these in each worker process."""

import contextlib
import math
import os
import time
from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from mirofish_contracts import suite
from mirofish_contracts.errors import OutOfTime, SuiteError
from mirofish_contracts.explore.control import Control
from mirofish_contracts.explore.drawing import keep_caches_in
from mirofish_contracts.explore.explorer import Explorer
from mirofish_contracts.explore.lab import Lab
from mirofish_contracts.explore.record import Blocked, PropertyRecord
from mirofish_contracts.explore.replays import load_replay, replay_files
from mirofish_contracts.gate.baseline import load_baseline
from mirofish_contracts.judging import matching
from mirofish_contracts.plan import Plan
from mirofish_contracts.reporting.redaction import redact
from mirofish_contracts.reporting.text import line
from mirofish_contracts.results import RunReport
from mirofish_contracts.running.board import Board
from mirofish_contracts.running.schedule import Property, longest_first, shard_of, share_of_budget

_DEFAULT_SECONDS = 10
# Shrinking may take this much of what the budget has left after a property's own share.
_OVERTIME = 0.3
_RECORD = pytest.StashKey[PropertyRecord]()


class Worker:
    def __init__(self, config: pytest.Config, plan: Plan, board: Board) -> None:
        self._plan = plan
        self._board = board
        self._workers = getattr(config, "workerinput", {}).get("workercount", 1)
        baseline = plan.settings.baseline and load_baseline(plan.settings.baseline)
        self._knows = baseline.knows if baseline else lambda violation_id, place: False
        self._properties: dict[pytest.Item, Property] = {}
        self._following: pytest.Item | None = None
        self._lab: Lab | None = None
        self._control: Control | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        keep_caches_in(self._board.folder / f"hypothesis-{os.getpid()}")
        paths = [str(path.resolve()) for path in self._plan.settings.extensions]
        session.config.args += [path for path in paths if path not in session.config.args]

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
        self._board.post_properties(relevant)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> None:
        self._following = nextitem

    @pytest.fixture
    def explore(self, request: pytest.FixtureRequest) -> Explorer:
        """Runs scenarios against the stack, and has the contracts judge them."""
        current = self._properties.get(request.node)
        if current is None:
            pytest.fail("Mark the test with @pytest.mark.contracts('the.contract-id').", False)
        self._lab = lab = self._lab or Lab(self._plan.settings, self._board.time_left)
        self._control = self._control or Control(lab)

        def save(evidence: RunReport) -> None:
            self._board.post_evidence(current.name, evidence, lab.secrets)

        request.node.stash[_RECORD] = record = PropertyRecord(
            current.name,
            set(current.contracts),
            plan=self._plan,
            lab=lab,
            control=self._control,
            knows=self._knows,
            save=save,
        )
        end, latest = self._claim(current)
        return Explorer(
            record, share=lambda: end - time.monotonic(), overtime=lambda: latest - time.monotonic()
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        record = item.stash.get(_RECORD, None)
        if record is None:
            return (yield)
        try:
            with self._as_doubts(record):
                with contextlib.suppress(Blocked):
                    yield
                record.check_against_happy_path()
        finally:
            with contextlib.suppress(SuiteError):
                oddities = record.lab.provider.oddities()
                record.evidence.unrecognised_calls, record.evidence.refused_outbound = oddities
            record.conclude()
            self._board.claim(record.name, 0)
        if violations := record.new_violations():
            pytest.fail(f"violated: {', '.join(violations)}", pytrace=False)
        if doubts := record.doubts():
            reason = line(redact(doubts[0], record.lab.secrets), limit=200)
            pytest.fail(f"inconclusive: {reason}", pytrace=False)
        if record.skipped and not any(each.examples for each in record.evidence.contracts.values()):
            pytest.skip(record.skipped)

    def pytest_sessionfinish(self) -> None:
        if self._lab:
            self._lab.close()

    @contextlib.contextmanager
    def _as_doubts(self, record: PropertyRecord) -> Iterator[None]:
        """Whatever goes wrong on our side, the stack is neither blamed nor cleared."""
        try:
            yield
        except pytest.skip.Exception as skip:
            record.skipped = record.skipped or str(skip.msg)
        except KeyboardInterrupt:
            record.doubt("the run was interrupted")
            raise
        except (Exception, pytest.fail.Exception) as error:
            if self._board.interrupted:
                record.doubt("the run was interrupted")
            elif isinstance(error, OutOfTime):
                record.doubt("the budget ended before its scenarios had run; raise --budget")
            elif isinstance(error, SuiteError):
                record.doubt("the stack could not be used; see the errors")
                record.evidence.errors.append(str(error))
            else:
                record.doubt(f"{record.name} itself failed: {error!r}")
                raise

    def _claim(self, current: Property) -> tuple[float, float]:
        """When the property's share of the budget ends, and when its overtime does."""
        now, left = time.monotonic(), self._board.time_left()
        seconds = left
        if self._plan.settings.profile == "nightly":
            claims = self._board.claims()
            waiting = [each for each in self._properties.values() if each.selected]
            seconds = share_of_budget(
                current,
                self._properties.get(self._following) if self._following else None,
                unstarted=[each for each in waiting if each.name not in (*claims, current.name)],
                busy_for={name: until - now for name, until in claims.items()},
                workers=self._workers,
                left=left,
            )
        self._board.claim(current.name, now + seconds)
        overtime = (left - seconds) * _OVERTIME if math.isfinite(left) else 0
        return now + seconds, now + seconds + overtime


def _names_whole_suite(config: pytest.Config) -> bool:
    named = [Path(config.invocation_params.dir, each).resolve() for each in config.args]
    return any((suite.ROOT / "tests").resolve().is_relative_to(path) for path in named)
