"""Runs a command of the suite, and measures its time, CPU share and memory."""

import contextlib
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import psutil

from mirofish_contracts.core.errors import SuiteError
from mirofish_contracts.core.results import RunReport
from mirofish_contracts.core.scenario import Scenario
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.core.steps import PREPARED, AwaitAgents, Start
from mirofish_contracts.engine.executor import Executor
from mirofish_contracts.reporting.reader import load_report

HARNESS = "harness and provider"
_SECONDS_BETWEEN_SAMPLES = 0.5


@dataclass
class Measurement:
    report: RunReport
    status: int
    seconds: float
    cpu_seconds: Counter[str]
    """By kind of process."""
    worker_megabytes: float
    found_after: float | None
    """The seconds until it printed its first finding."""

    @property
    def busy_cores(self) -> float:
        return self.cpu_seconds.total() / self.seconds

    @property
    def examples(self) -> int:
        return sum(result.examples for result in self.report.contracts.values())

    def violation_ids(self) -> set[str]:
        return {each.id for result in self.report.contracts.values() for each in result.violations}


def measure(folder: Path, *arguments: str, until_found: bool = False) -> Measurement:
    """The reports and the output go to `folder`. All CPU time is taken to be the run's.

    With `until_found`, the run is interrupted at its first finding.
    """
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "mirofish_contracts", *arguments, f"--report-dir={folder}"]
    seen: dict[psutil.Process, tuple[str, float]] = {}
    largest, found_after = 0, None
    began, busy_before = time.monotonic(), _busy_seconds()
    with (folder / "output.txt").open("w") as output:
        run = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        live: set[psutil.Process] = {run}
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                # A runner that outlives its backend is no longer a descendant.
                live = {*filter(psutil.Process.is_running, live), *run.children(recursive=True)}
                for process in live:
                    largest = max(largest, _sample(process, seen))
            if not found_after and b"] Found " in Path(output.name).read_bytes():
                found_after = time.monotonic() - began
                if until_found:
                    run.send_signal(signal.SIGINT)
            with contextlib.suppress(psutil.TimeoutExpired):
                run.wait(_SECONDS_BETWEEN_SAMPLES)
    seconds = time.monotonic() - began
    cpu: Counter[str] = Counter()
    for kind, used in seen.values():
        cpu[kind] += round(used)
    cpu["unattributed"] = max(0, round(_busy_seconds() - busy_before) - cpu.total())
    report = load_report(folder / "report.json")
    return Measurement(report, run.returncode, seconds, cpu, largest / 2**20, found_after)


def cold_start(settings: Settings) -> float:
    with contextlib.closing(Executor(settings)) as executor:
        return statistics.median(_seconds_to_first_call(executor) for _ in range(3))


def _seconds_to_first_call(executor: Executor) -> float:
    history = executor.run(Scenario(steps=(*PREPARED, Start(max_rounds=1), AwaitAgents())))
    start, calls = history.act(Start), history.calls_at("agent")
    if not (start and calls):
        raise SuiteError(f"No agent acted: {history.obstacle()}. Run `mirofish-contracts doctor`.")
    return calls[0].at - start.began


def _sample(process: psutil.Process, seen: dict[psutil.Process, tuple[str, float]]) -> int:
    """Notes its CPU time so far. Returns its memory, if it is the harness."""
    with contextlib.suppress(psutil.Error), process.oneshot():
        if process.is_running() and (words := process.cmdline()):
            kind = _kind(words)
            seen[process] = kind, sum(process.cpu_times()[:2])
            return process.memory_info().rss if kind == HARNESS else 0
    return 0


def _kind(words: list[str]) -> str:
    line = " ".join(words)
    if words[0] == sys.executable and "reference" not in words:
        return HARNESS
    if words[0].endswith("java"):
        return "database"
    if any(name in words[0] for name in ("chrom", "node", "esbuild")):
        return "browser and frontend build"
    return "runners" if "--config" in line or "fork_server" in line else "backend"


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system
