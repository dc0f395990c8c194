"""Measures the gate's speed and trustworthiness on an installed stack. Keep the machine idle."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from benchmarks.metering import HARNESS, Measurement, cold_start, measure
from benchmarks.schemathesis_alone import causes_found
from mirofish_contracts.core.errors import SuiteError
from mirofish_contracts.core.settings import Settings
from mirofish_contracts.reporting.baseline import Baseline
from mirofish_contracts.reporting.gate import violations_in

PARTS = (
    "speed",
    "cold",
    "sequences",
    "baseline",
    "workers",
    "savings",
    "reach",
    "scale",
    "repeats",
    "seeds",
)
# Their examples are all generated, and none loads a runner.
_SCALED = ("failure.empty-input", "failure.wrapped-reply", "graph.*", "report.no-markup")


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._folder: Path = options.output.resolve()
        self._stack = [f"--stack={options.stack}"] if options.stack else []
        self._settings = Settings(stack=options.stack)

    def _run(self, name: str, *arguments: str) -> Measurement:
        return measure(self._folder / name, "run", *self._stack, *arguments)

    @cached_property
    def _gate(self) -> Measurement:
        return self._run("gate", "-n2")

    def speed(self) -> Iterator[str]:
        cold = cold_start(self._settings)
        gate, cpu = self._gate, self._gate.cpu_seconds
        yield f"cold runner start: {cold:.1f} s"
        yield f"gate: {gate.seconds:.0f} s, {gate.seconds / cold:.1f} cold starts"
        yield f"busy cores: {gate.busy_cores:.2f}; CPU seconds: {dict(cpu.most_common())}"
        yield f"{HARNESS}: {cpu[HARNESS] / cpu.total():.1%} of the CPU time (target: 15%)"
        yield f"largest worker: {gate.worker_megabytes:.0f} MB (target: 300)"

    def cold(self) -> Iterator[str]:
        cold = self._run("cold", "-n2", "--cold")
        yield f"--cold: {cold.seconds:.0f} s, {_differences(self._gate, cold)}"

    def sequences(self) -> Iterator[str]:
        nightly = ("--profile=nightly", "--seed=1", "--budget=4m", "-k", "test_lifecycle_sequences")
        for name, mode in (("warm", ()), ("cold", ("--cold",))):
            run = self._run(f"sequences-{name}", *nightly, f"--baseline={self._known}", *mode)
            rate = 60 * run.report.contracts["stop.any-sequence"].generated / run.seconds
            yield f"{name}: {rate:.1f} generated lifecycle sequences a minute (target: 10 to 1)"

    @cached_property
    def _known(self) -> Path:
        known = Baseline(self._folder / "baseline.json")
        known.record(self._gate.report)
        known.save()
        return known.path

    def baseline(self) -> Iterator[str]:
        run = self._run("baseline", "-n2", f"--baseline={self._known}")
        ratio = run.seconds / self._gate.seconds
        yield f"with a baseline: {run.seconds:.0f} s, {ratio:.2f} of the gate, exit {run.status}"
        yield f"that is {run.seconds / cold_start(self._settings):.1f} cold starts (target: 25)"

    def workers(self) -> Iterator[str]:
        gate, alone = self._gate, self._run("one-process", "-n0")
        cores, megabytes = alone.busy_cores, alone.worker_megabytes
        yield f"-n 0: {alone.seconds:.0f} s, {cores:.2f} busy cores, {megabytes:.0f} MB"
        yield f"-n 2 is {alone.seconds / gate.seconds:.2f} times as fast (target: 1.6, or 2 busy)"
        yield f"-n 0 against -n 2: {_differences(gate, alone)}"

    def savings(self) -> Iterator[str]:
        variants = {
            "as-is": (),
            "worksteal": ("--dist=worksteal",),
            "no-patches": ("--stack-env=MIROFISH_CONTRACTS_SHORTCUTS=0",),
        }
        for name, options in variants.items():
            run = self._run(name, "-n2", f"--baseline={self._known}", *options)
            yield f"{name}: {run.seconds:.0f} s"

    def reach(self) -> Iterator[str]:
        ours, theirs = self._gate.violation_ids(), causes_found(self._settings, self._gate.seconds)
        yield f"the Schemathesis CLI alone: {len(theirs)} causes: {', '.join(theirs)}"
        ratio = len(ours) / max(1, len(theirs))
        yield f"the gate: {len(ours)} causes, {ratio:.1f} times as many (target: 5)"

    def scale(self) -> Iterator[str]:
        chosen = ["--no-pinned", *(f"--contract={each}" for each in _SCALED)]
        small, large = (self._run(f"scale-{n}", f"--scale={n}", *chosen) for n in (1, 10))
        yield f"judged histories {small.examples} -> {large.examples}: {_growth(small, large)}"
        small, large = (self._inspect(runs) for runs in (200, 2000))
        yield f"inspected runs 200 -> 2000: {_growth(small, large)}"

    def _inspect(self, runs: int) -> Measurement:
        uploads = self._folder / f"uploads-{runs}"
        for number in range(runs):
            _store_a_run(uploads / f"simulations/sim_{number}")
        return measure(self._folder / f"inspect-{runs}", "inspect", str(uploads))

    def repeats(self) -> Iterator[str]:
        first, total = self._gate, self._options.repeats
        for number in range(2, total + 1):
            busy = number > total - self._options.busy
            with _cores_kept_busy() if busy else contextlib.nullcontext():
                run = self._run(f"repeat-{number}", "-n2")
            machine = "busy" if busy else "idle"
            yield f"run {number} ({machine}, {run.seconds:.0f} s): {_differences(first, run)}"

    def seeds(self) -> Iterator[str]:
        seeds = range(1, self._options.seeds + 1)

        def status(seed: int) -> int:
            return measure(self._folder / f"seed-{seed}", "run", f"--seed={seed}").status

        # A run on the reference stack mostly waits.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            statuses = list(pool.map(status, seeds))
        yield (
            f"{len(seeds)} seeds on the reference stack: {statuses.count(1)} with a violation, "
            f"{statuses.count(2)} inconclusive"
        )


def _differences(first: Measurement, other: Measurement) -> str:
    places = violations_in(first.report).keys() ^ violations_in(other.report).keys()
    changed = [" at ".join(filter(None, key)) for key in sorted(places)] + [
        f"{name} {result.verdict}"
        for name, result in other.report.contracts.items()
        if result.verdict != first.report.contracts[name].verdict
    ]
    return f"differs in {', '.join(changed)}" if changed else "same verdicts, ids and places"


def _growth(small: Measurement, large: Measurement) -> str:
    return (
        f"{small.seconds:.1f} -> {large.seconds:.1f} s, "
        f"{small.worker_megabytes:.0f} -> {large.worker_megabytes:.0f} MB"
    )


def _store_a_run(folder: Path) -> None:
    (folder / "reddit").mkdir(parents=True, exist_ok=True)
    files = {
        "state.json": {"simulation_id": folder.name, "status": "completed"},
        "run_state.json": {"runner_status": "completed", "current_round": 336, "total_rounds": 336},
        "simulation_config.json": {
            "time_config": {"total_simulation_hours": 336, "minutes_per_round": 60}
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    actions = (json.dumps({"round": n + 1, "action_type": "CREATE_POST"}) for n in range(336))
    (folder / "reddit/actions.jsonl").write_text("\n".join(actions))


@contextlib.contextmanager
def _cores_kept_busy() -> Iterator[None]:
    # Each ends by itself if the benchmark is killed.
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with contextlib.ExitStack() as spinners:
        for _ in range(os.cpu_count() or 2):
            # Linux shares the CPU by session, so each needs its own to get a full share.
            spinner = subprocess.Popen([sys.executable, "-c", spin], start_new_session=True)
            spinners.enter_context(spinner)
            spinners.callback(spinner.kill)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("stack", nargs="?", help="a checkout; default: the reference stack")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=10, help="gate runs in a row")
    parser.add_argument("--busy", type=int, default=3, help="how many of them on busy cores")
    parser.add_argument("--seeds", type=int, default=50, help="seeds on the reference stack")
    parser.add_argument("--output", type=Path, default=Path("reports/benchmark"))
    options = parser.parse_args()
    benchmark = Benchmark(options)
    try:
        for part in options.only:
            for figure in getattr(benchmark, part)():
                print(f"{part:<10}{figure}", flush=True)
    except SuiteError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
