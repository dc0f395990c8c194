"""One property being run, and what pytest is told of it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from mirofish_contracts.core.errors import OutOfTime, SuiteError
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.text import line
from mirofish_contracts.engine.explorer import Explorer
from mirofish_contracts.engine.recorder import Blocked, Recorder
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder


@dataclass
class PropertyRun:
    record: Recorder
    explorer: Explorer
    shared: SharedFolder

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        """Goes around the property's body. However that ends, its evidence is saved."""
        record = self.record
        try:
            with self._as_doubts():
                with contextlib.suppress(Blocked):
                    yield
                record.check_against_happy_path()
        finally:
            record.conclude()
            self.shared.claim(record.name, 0)

    def tell_pytest(self) -> None:
        record = self.record
        if violations := record.new_violations():
            pytest.fail(f"violated: {', '.join(violations)}", pytrace=False)
        if doubts := record.doubts():
            reason = line(shorten(doubts[0]))
            pytest.fail(f"inconclusive: {reason}", pytrace=False)
        if record.ending.skipped and not any(
            each.examples for each in record.evidence.contracts.values()
        ):
            pytest.skip(record.ending.skipped)

    @contextlib.contextmanager
    def _as_doubts(self) -> Iterator[None]:
        """Whatever goes wrong on our side, the stack is neither blamed nor cleared."""
        record = self.record
        try:
            yield
        except pytest.skip.Exception as skip:
            record.ending.skipped = record.ending.skipped or str(skip.msg)
        except KeyboardInterrupt:
            record.doubt("the run was interrupted")
            raise
        except (Exception, pytest.fail.Exception) as error:
            if self.shared.interrupted or record.executor.closed:
                record.doubt("the run was interrupted")
            elif isinstance(error, OutOfTime):
                record.doubt("the budget ended before its scenarios had run; raise --budget")
            elif isinstance(error, SuiteError):
                record.doubt("the stack could not be used; see the errors")
                record.ending.remarks.errors.append(str(error))
            else:
                record.doubt(f"{record.name} itself failed: {error!r}")
                raise
