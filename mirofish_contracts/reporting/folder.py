"""The folder that a command writes its reports to.

A command replaces only files that the suite wrote, and only one command at a time. It first renames
the earlier results to `*.previous`, so that nobody takes them for new ones, and removes them only
once it has results itself.
"""

import contextlib
import fcntl
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from mirofish_contracts.core.errors import InputError
from mirofish_contracts.core.files import write_atomically
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.reporting import ownership
from mirofish_contracts.reporting.ownership import COVERAGE_FILE, HISTORIES, PREVIOUS, is_ours
from mirofish_contracts.reporting.writers import write_reports

Purpose = Literal["gate", "judge", "inspect", "estimate"]

_SUBFOLDERS: tuple[Purpose, ...] = ("judge", "inspect", "estimate")
_ADVICE = "Name another folder with --report-dir, or with report_dir in the settings."
# What MiroFish keeps in its uploads folder. It takes any file there for one of its own.
_STACK_DATA = {"projects": "project.json", "simulations": "state.json", "reports": "meta.json"}


class ReportFolder:
    def __init__(self, path: Path, *, also: Iterable[str] = ()) -> None:
        """`also` names the files that the command writes beside the usual reports."""
        self.path = path
        self._names = (*ownership.REPORT_FILES, *also)

    @contextlib.contextmanager
    def claimed(self, *, checkout: str | None = None) -> Iterator["ReportFolder"]:
        """Locks the folder, and checks before a long run that the command can write there."""
        with self.locked(checkout=checkout):
            self.refuse_foreign_files()
            probe = self.path / f".{uuid.uuid4().hex}"
            with self._set_aside_on_error():
                write_atomically(probe, "")
            probe.unlink()
            yield self

    @contextlib.contextmanager
    def locked(self, *, checkout: str | None = None) -> Iterator[None]:
        """Keeps other commands out. The lock is released when the process ends, in any way."""
        self._refuse_stack_folders(checkout)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"Cannot write {self.path}: {error.strerror}. {_ADVICE}") from None
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another run is writing to {self.path}. Wait for it to end, or name another "
                    "folder with --report-dir."
                ) from None
            except OSError:
                pass  # Some network file systems cannot lock a folder.
            yield
        finally:
            os.close(descriptor)

    def refuse_foreign_files(self) -> None:
        reports = [self.path / (name + end) for name in self._names for end in ("", PREVIOUS)]
        last_gate = self.path / ownership.LAST_GATE
        reports += [last_gate / ownership.MAP_FILE, last_gate / ownership.BEHAVIOUR_FILE]
        wanted = [*reports, *self._histories(), *self._histories(PREVIOUS)]
        if foreign := [each for each in wanted if os.path.lexists(each) and not is_ours(each)]:
            names = ", ".join(str(each.relative_to(self.path)) for each in foreign[:5])
            raise InputError(
                f"{self.path} holds {names}, which the suite did not write and would replace. "
                + _ADVICE
            )

    def is_shared(self) -> bool:
        """Whether anything in it is not the suite's."""
        own_folders: tuple[str, ...] = (
            HISTORIES,
            HISTORIES + PREVIOUS,
            "replays",
            "estimates",
            *_SUBFOLDERS,
        )
        own_folders += (ownership.LAST_GATE,)
        entries = self.path.iterdir() if self.path.is_dir() else ()
        return any(each.name not in own_folders and not is_ours(each) for each in entries)

    def purpose(self) -> Purpose | None:
        """Returns which kind of command wrote the report in it, if there is one."""
        if not is_ours(report := self.path / ownership.REPORT_FILE):
            return None
        run_file = self.path / HISTORIES / ownership.RUN_FILE
        if '"rejudged": true' in (ownership.head_of(run_file) or ""):
            return "judge"
        text = ownership.head_of(report) or ""
        named = (each for each in _SUBFOLDERS if re.search(rf'"profile":\s*"{each}"', text))
        return next(named, "gate")

    def set_aside_results(self, *, in_place: bool = False) -> None:
        """Sets reports and histories aside. `in_place` keeps the histories and the coverage."""
        self.set_aside_reports(keep_coverage=in_place)
        if not in_place:
            self.set_aside_histories()

    def set_aside_reports(self, *, keep_coverage: bool = False) -> None:
        """Renames our reports. If an older one is set aside, the newer has no results and goes."""
        names = self._names if keep_coverage else {*self._names, COVERAGE_FILE}
        files = [self.path / name for name in names]
        # All are recognised first, since a coverage file may be recognised by its report.
        for file in [each for each in files if is_ours(each)]:
            previous = file.with_name(file.name + PREVIOUS)
            if os.path.lexists(previous):
                file.unlink()
            else:
                file.rename(previous)

    def post_notice(self, notice: RunReport) -> None:
        """Sets the reports aside, and writes one with no results in their place."""
        with self._set_aside_on_error():
            write_reports(notice, self.path, before_replacing=self.set_aside_reports)

    def set_aside_histories(self) -> None:
        has_previous = any(map(is_ours, self._histories(PREVIOUS)))
        previous = self.path / (HISTORIES + PREVIOUS)
        for file in filter(is_ours, self._histories()):
            if has_previous:
                file.unlink()
            else:
                previous.mkdir(exist_ok=True)
                file.rename(previous / file.name)

    def discard_previous(self, successor: RunReport) -> None:
        """Removes what was set aside, unless its successor has no result."""
        if not (successor.judged or successor.estimates):
            return
        reports = [self.path / (each + PREVIOUS) for each in (*self._names, COVERAGE_FILE)]
        for file in [each for each in (*reports, *self._histories(PREVIOUS)) if is_ours(each)]:
            file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            (self.path / (HISTORIES + PREVIOUS)).rmdir()

    @contextlib.contextmanager
    def _set_aside_on_error(self) -> Iterator[None]:
        """Leaves no earlier report that looks current, if a write fails."""
        try:
            yield
        except InputError:
            with contextlib.suppress(OSError):
                self.set_aside_reports()
            raise

    def _histories(self, ending: str = "") -> list[Path]:
        folder = self.path / (HISTORIES + ending)
        beside = (folder / name for name in (ownership.RUN_FILE, ownership.BEHAVIOUR_FILE))
        return [*folder.glob(f"*{ownership.JOURNAL_SUFFIX}"), *beside]

    def _refuse_stack_folders(self, checkout: str | None) -> None:
        path = Path(os.path.realpath(self.path))
        if checkout and path == Path(os.path.realpath(os.path.expanduser(checkout))):
            raise InputError("--report-dir is the checkout itself. Name a folder for the reports.")
        for folder in (path, *path.parents):
            if folder.name in _STACK_DATA and _holds_stack_data(folder.parent):
                raise InputError(f"{self.path} is inside the stack's own data. {_ADVICE}")


def default_folder(report_dir: Path, purpose: Purpose) -> Path:
    """Returns where a command writes without --report-dir.

    A gate's report and an estimate cost minutes or money, so other commands use a subfolder.
    """
    there = ReportFolder(report_dir).purpose()
    is_taken = there in ("gate", "estimate") and purpose not in ("gate", there)
    return report_dir / purpose if is_taken else report_dir


def _holds_stack_data(folder: Path) -> bool:
    return any(any(folder.glob(f"{name}/*/{file}")) for name, file in _STACK_DATA.items())
