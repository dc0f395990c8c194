"""One run of a property, and its outcome as a pytest test."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pytest

from mirofish_contracts.core.errors import OutOfTime, SuiteError
from mirofish_contracts.core.messages import shorten
from mirofish_contracts.core.results import StartFailure
from mirofish_contracts.core.text import line
from mirofish_contracts.engine.explorer import Explorer
from mirofish_contracts.engine.recorder import Blocked, Recorder
from mirofish_contracts.pytest_plugin.shared_folder import SharedFolder
from mirofish_contracts.stack.start_failure import StartError


@dataclass
class PropertyRun:
    recorder: Recorder
    explorer: Explorer
    shared: SharedFolder
    describe: Callable[[StartError], StartFailure]

    @contextlib.contextmanager
    def recorded(self) -> Iterator[None]:
        """Wraps the property's body, and saves its evidence however the body ends."""
        recorder = self.recorder
        try:
            with self._as_doubts():
                with contextlib.suppress(Blocked):
                    yield
                recorder.check_against_happy_path()
        finally:
            recorder.conclude()
            self.shared.claim(recorder.name, 0)

    def report_to_pytest(self) -> None:
        recorder = self.recorder
        if violations := recorder.new_violations():
            pytest.fail(f"violated: {', '.join(violations)}", pytrace=False)
        if doubts := recorder.doubts():
            reason = line(shorten(doubts[0]))
            pytest.fail(f"inconclusive: {reason}", pytrace=False)
        if recorder.ending.skipped and not any(
            each.examples for each in recorder.evidence.contracts.values()
        ):
            pytest.skip(recorder.ending.skipped)

    @contextlib.contextmanager
    def _as_doubts(self) -> Iterator[None]:
        """Turns the suite's own errors into inconclusive verdicts."""
        recorder = self.recorder
        try:
            yield
        except pytest.skip.Exception as skip:
            recorder.ending.skipped = recorder.ending.skipped or str(skip.msg)
        except KeyboardInterrupt:
            recorder.doubt("the run was interrupted")
            raise
        except (Exception, pytest.fail.Exception) as error:
            if self.shared.interrupted or recorder.executor.closed:
                recorder.doubt("the run was interrupted")
            elif isinstance(error, OutOfTime):
                recorder.doubt("the budget ended before its scenarios had run; raise --budget")
            elif isinstance(error, SuiteError):
                recorder.doubt("the stack could not be used; see the errors")
                if isinstance(error, StartError):
                    recorder.ending.remarks.start_failure = self.describe(error)
                recorder.ending.remarks.errors.append(str(error))
            else:
                recorder.doubt(f"{recorder.name} itself failed: {error!r}")
                raise
