"""A forked runner against a cold one: the stack must not be able to tell them apart."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest
from command import BRISK, COMMAND, command, environment, make_checkout

from mirofish_contracts.core.settings import Launch, Settings
from mirofish_contracts.core.waiting import until
from mirofish_contracts.stack import environment as stack_environment
from mirofish_contracts.stack.launcher import LaunchedStack
from mirofish_contracts.stack.reaper import is_alive, kill
from mirofish_contracts.stack.services import oasis

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fork server needs Linux")

OASIS = "import heavy, logging\nlogging.getLogger('o').addHandler(logging.FileHandler('oasis.log'))"
PROBE = """
import atexit, json, os, signal, sys, time
warm = "heavy" in sys.modules
import oasis, neighbour
atexit.register(print, "at exit")
os.write(int(os.environ["EXTRA_FILE"]), b"inherited")
seen = [__name__, __file__, sys.argv, sys.path, os.getcwd(), os.environ["OWN"], os.umask(0)]
seen += [os.getppid(), os.path.exists("oasis.log"), sys.stdin.read()]
if sys.argv[2] == "tidy":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("told to go"))
print(json.dumps([warm, os.getpid(), os.readlink("/proc/self"), seen]))
if sys.argv[2] in ("tidy", "wait"):
    time.sleep(60)
exec(sys.argv[2])
"""
# The reference stack, with a runner that is a script, started as MiroFish starts its own.
SPAWNS_A_SCRIPT = """
import os, subprocess, sys, threading, psutil, reference.fork_server as fork_server
def spawn(folder):
    script = os.path.abspath("runner.py")
    child = subprocess.Popen([sys.executable, script, str(folder)], start_new_session=True)
    threading.Thread(target=child.wait, daemon=True).start()
    return {"pid": child.pid, "process_began": psutil.Process(child.pid).create_time()}
fork_server.spawn = spawn
"""
RUNNER = """
import json, pathlib, sys
warm = "heavy" in sys.modules
import oasis
from reference import runner
plan = pathlib.Path(sys.argv[1], "plan.json")
if {breaks}:
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {{"rounds": 9}}))
runner.main(plan.parent)
"""
CAP = "rounds.cap-honoured"


@pytest.fixture
def checkout(tmp_path):
    """Its venv has a small OASIS, and borrows our packages."""
    path = make_checkout(tmp_path / "fork", SPAWNS_A_SCRIPT)
    (path / ".venv").unlink()
    venv.create(path / ".venv", symlinks=True)
    [packages] = path.glob(".venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "oasis.py").write_text(OASIS)
    (packages / "heavy.py").write_text("import yaml")
    (path / "backend/probe.py").write_text(PROBE)
    (path / "backend/neighbour.py").touch()
    return path


@contextlib.contextmanager
def probe(checkout, server, ending):
    """Yields the process, whether it was forked, its real id, and what it saw."""
    python, folder = checkout / ".venv/bin/python", checkout.parent / "sim_1"
    folder.mkdir(exist_ok=True)
    (folder / "oasis.log").unlink(missing_ok=True)
    readable, writable = os.pipe()
    env = stack_environment.python_settings(python) | {"OWN": "é", "EXTRA_FILE": str(writable)}
    env |= {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"}
    if server:
        env[oasis.VARIABLE] = str(server.folder)
        server.expect("sim_1")
    with subprocess.Popen(
        [python, checkout / "backend/probe.py", "two words", ending],
        cwd=folder,
        env=env,
        umask=0o27,
        pass_fds=[writable],
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        try:
            warm, pid, real_pid, seen = json.loads(process.stdout.readline())
            assert (pid, os.read(readable, 99)) == (process.pid, b"inherited")
            yield process, warm, int(real_pid), seen
        finally:
            process.kill()
            os.close(readable)
            os.close(writable)


@pytest.mark.parametrize(
    ("ending", "sent"),
    [
        ("pass", None),
        ("sys.exit(3)", None),
        ("1 / 0", None),
        ("os.abort()", None),
        ("tidy", signal.SIGTERM),
        ("wait", signal.SIGTERM),
        ("wait", signal.SIGKILL),
    ],
)
def test_a_forked_runner_behaves_as_a_cold_one(checkout, ending, sent):
    outcomes = {}
    with oasis.fork_server(Settings(stack=str(checkout))) as server:
        for each in (None, server):
            with probe(checkout, each, ending) as (process, warm, real_pid, seen):
                runner = psutil.Process(real_pid) if sent else None
                if sent:
                    os.killpg(process.pid, sent)
                outcomes[warm] = seen, process.stdout.read(), process.wait()
                assert not runner or until(lambda r=runner: not is_alive(r), 30)
        assert server.forget("sim_1")
    assert outcomes[True] == outcomes[False]


def test_a_copy_of_oasis_under_another_name_is_forked_and_loaded_from_the_checkout(checkout):
    for part in ("", "social_agent", "social_platform"):
        (checkout / "backend/wall" / part).mkdir()
        (checkout / "backend/wall" / part / "__init__.py").write_text("" if part else OASIS)
    (checkout / "backend/probe.py").write_text(PROBE.replace("import oasis", "import wall"))
    next(checkout.glob(".venv/lib/*/site-packages/oasis.py")).unlink()
    with (
        oasis.fork_server(Settings(stack=str(checkout))) as server,
        probe(checkout, server, "pass") as (_, warm, _, seen),
    ):
        has_opened_its_log = seen[-2]
        assert (warm, has_opened_its_log) == (True, True)


# What camel-ai and torch do to the process as they are imported.
LIBRARIES = {
    "heavy.py": """
import logging, multiprocessing, os, random, sys, tempfile, torch
logging.basicConfig(level="ERROR", format="library: %(message)s", stream=sys.stdout)
os.environ.setdefault("SET_BY_A_LIBRARY", "1")
tempfile.gettempdir()
""",
    "torch.py": """
import random
default_generator = random.Random()
rand = lambda size: default_generator.random()
""",
}
STATE = Path(__file__).with_name("runner_state.py")


@pytest.fixture
def start(checkout):
    """Starts a script as a runner, cold or warm. Its libraries are small, and load at once."""
    python, folder = checkout / ".venv/bin/python", checkout.parent / "sim_1"
    (folder / "tmp").mkdir(parents=True)
    [packages] = checkout.glob(".venv/lib/*/site-packages")
    for name, text in LIBRARIES.items():
        (packages / name).write_text(text)
    env = stack_environment.python_settings(python) | {"PYTHONUTF8": "1", "TZ": "XYZ-7"}
    env |= {"TMPDIR": str(folder / "tmp"), "PYTHONIOENCODING": "latin-1:replace"}
    with oasis.fork_server(Settings(stack=str(checkout))) as server:
        server.expect("sim_1")

        def run(warm, script, *arguments, **options):
            return subprocess.Popen(
                [python.with_name("python3"), script, *arguments],
                cwd=folder,
                env=env | {oasis.VARIABLE: str(server.folder) if warm else ""},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                **options,
            )

        yield run


def restrict():
    os.nice(3)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])


@pytest.mark.parametrize("first", ["setpgrp", "setsid"])
@pytest.mark.parametrize("own_session", [True, False])
def test_a_script_sees_the_same_process_warm_and_cold(start, own_session, first):
    def seen(warm):
        options = {"start_new_session": own_session, "preexec_fn": restrict}
        with start(warm, STATE, first, **options) as process:
            *log, last = process.communicate(timeout=60)[0].splitlines()
        state = json.loads(last)
        assert (process.returncode, state.pop("warm")) == (0, warm)
        return state.pop("random"), state | {"log": log}

    (_, cold), (draws, warm), (later_draws, _) = seen(False), seen(True), seen(True)
    assert warm == cold
    assert [name for name in draws if draws[name] == later_draws[name]] == []


WITH_A_HELPER = """
import os, signal, subprocess, sys
if sys.argv[1] == "setsid":
    os.setsid()
helper = subprocess.Popen(["cat"], start_new_session=sys.argv[1] == "detached")
print("heavy" in sys.modules, helper.pid, flush=True)
signal.pause()
"""


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    ("how", "sends", "survives"),
    [
        ("plain", [os.kill], True),
        ("plain", [os.killpg], False),
        ("plain", [os.kill, os.killpg], False),
        ("setsid", [os.killpg], False),
        ("detached", [os.killpg], True),
    ],
)
def test_a_signal_reaches_the_same_processes_warm_and_cold(
    start, tmp_path, sent, how, sends, survives
):
    (script := tmp_path / "with_a_helper.py").write_text(WITH_A_HELPER)
    for warm in (False, True):
        with start(warm, script, how, start_new_session=how != "setsid", bufsize=0) as process:
            was_warm, pid = process.stdout.readline().split()
            helper = psutil.Process(int(pid))
            try:
                assert was_warm.decode() == str(warm)
                assert until(lambda w=warm: not w or psutil.Process(process.pid).children(), 30)
                for send in sends:
                    send(process.pid, sent)
                    assert process.wait(30) == -sent
                if survives:
                    process.stdin.write(b"still here\n")
                    assert process.stdout.readline() == b"still here\n"
                else:
                    assert until(lambda h=helper: not is_alive(h), 30)
            finally:
                kill([helper])


LEAVES_A_HELPER = """
import os, signal, subprocess
if not os.fork():
    os.chdir("/")
    signal.pause()
subprocess.Popen(["sleep", "600"], cwd="/")
print("started", flush=True)
signal.pause()
"""


@pytest.mark.parametrize("warm", [False, True])
def test_helpers_count_as_runners_once_they_outlive_theirs(checkout, provider, tmp_path, warm):
    (script := tmp_path / "leaves_a_helper.py").write_text(LEAVES_A_HELPER)
    settings = Settings(stack=str(checkout), cold=not warm)
    with (
        oasis.fork_server(settings) as server,
        contextlib.closing(LaunchedStack(settings, provider.url, server)) as stack,
    ):
        if server:
            server.expect("sim_1")
        runner = stack.workspace.spawn(
            [checkout / ".venv/bin/python", script, "sim_1"], env=stack.env
        )
        assert until(lambda: "started" in runner.log_tail(), 60)
        assert until(lambda: not server or server.processes("sim_1")[0], 30)
        assert [each.pid for each in stack.runners("sim_1")] == [runner.process.pid]
        runner.process.terminate()
        runner.process.wait(30)
        helpers = stack.runners("sim_1")
        assert len(helpers) == 2
        kill(helpers)
        assert until(lambda: not stack.runners("sim_1"), 30)
        assert not server or server.forget("sim_1")


TIKTOKEN = "class Encoding:\n    def encode(self): pass"
NAMES_ITS_ENCODER = """
import tiktoken.core
print("encoder:", tiktoken.core.Encoding.encode.__name__, flush=True)
"""


@pytest.mark.parametrize("shortcuts", ["1", "0"])
def test_only_a_forked_runner_has_patched_libraries(checkout, provider, shortcuts):
    [packages] = checkout.glob(".venv/lib/*/site-packages")
    (packages / "tiktoken").mkdir()
    (packages / "tiktoken/__init__.py").write_text("from . import core")
    (packages / "tiktoken/core.py").write_text(TIKTOKEN)
    (script := checkout / "backend/names.py").write_text(NAMES_ITS_ENCODER)
    backend = checkout / "backend/run.py"
    backend.write_text(NAMES_ITS_ENCODER + backend.read_text())
    launch = Launch(env={"MIROFISH_CONTRACTS_SHORTCUTS": shortcuts})
    settings = Settings(stack=str(checkout), launch=launch)
    with (
        oasis.fork_server(settings) as server,
        contextlib.closing(LaunchedStack(settings, provider.url, server)) as stack,
    ):
        server.expect("sim_warm")
        logs = {"backend": stack.log_tail()}
        for name in ("sim_cold", "sim_warm"):
            python = checkout / ".venv/bin/python"
            runner = stack.workspace.spawn([python, script, name], env=stack.env)
            assert runner.process.wait(60) == 0, runner.log_tail()
            logs[name] = runner.log_tail()
        assert server.forget("sim_warm")
    patched = [name for name, log in logs.items() if "encoder: encode" not in log.splitlines()]
    assert patched == (["sim_warm"] if shortcuts == "1" else [])


def test_no_runner_outlives_the_fork_server(checkout):
    with contextlib.ExitStack() as later:
        with oasis.fork_server(Settings(stack=str(checkout))) as server:
            process, _, real_pid, _ = later.enter_context(probe(checkout, server, "wait"))
            runner = psutil.Process(real_pid)
        assert (process.wait(30), is_alive(runner)) == (-signal.SIGKILL, False)


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("backend/yaml/__init__.py", "", "under the name yaml"),
        ("backend/ids.py", "seed = hash(name) % 99", "hash("),
        ("backend/tree.py", "Process(pid).children(recursive=True)", ".children("),
        ("backend/tied.py", "PR_SET_PDEATHSIG = 1", "PDEATHSIG"),
        (
            None,
            "import threading as t\nt.Thread(target=t.Event().wait, daemon=True).start()",
            "starts a thread",
        ),
    ],
)
def test_a_stack_that_cannot_be_forked_gets_cold_runners(checkout, file, text, words):
    path = checkout / file if file else next(checkout.glob(".venv/lib/*/site-packages/heavy.py"))
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    with (
        oasis.fork_server(Settings(stack=str(checkout))) as server,
        probe(checkout, server, "pass") as (_, warm, _, _),
    ):
        assert not warm
        assert words in server.why_declined()


def test_a_hash_that_no_runner_sees_does_not_turn_the_server_off(checkout):
    (checkout / "backend/probe.py").write_text("import oasis\nif __name__ == '__main__': pass")
    (checkout / "service.py").write_text("import oasis")
    (checkout / "cache.py").write_text("key = hash(question)")
    (checkout / "backend/agent.py").write_text("def __hash__(self): return hash(self.name)")
    with oasis.fork_server(Settings(stack=str(checkout))) as server:
        assert not server.why_declined()


@pytest.mark.parametrize(
    ("breaks", "options", "warm_only"),
    [("True", (), [False]), ("warm", (), [True]), ("warm", ("--cold",), [])],
)
def test_a_new_violation_is_repeated_on_a_cold_runner(checkout, breaks, options, warm_only):
    (checkout / "backend/runner.py").write_text(RUNNER.format(breaks=breaks))
    run = command(checkout.parent, "run", "fork", f"--contract={CAP}", *options, settings=BRISK)
    assert [each["warm_only"] for each in run.violations(CAP).values()] == warm_only, run.output
    assert ("only warm:" in run.output) == any(warm_only)
    assert (oasis.NOTE in run.report["stack"]["notes"]) == (not options)


BY_LUCK = """
import pytest
from mirofish_contracts.extend import *

@contract("fork.lucky", "It halts.", boundary="user -> api", causes=("goes-on",))
def lucky(history):
    yield Broken("goes-on", "it went on") if history.warm or history.act(Stop) else Held()

@pytest.mark.contracts("fork.lucky")
def test_lucky(explore):
    steps = (Upload(), Build(), Prepare(), Start(max_rounds=1), AwaitAgents())
    explore(pinned=[Scenario(steps=steps), Scenario(steps=(*steps, Stop()))], shrink_tries=0)
"""


def test_an_example_that_shows_it_cold_replaces_a_smaller_one_that_does_not(checkout):
    (checkout / "backend/runner.py").write_text(RUNNER.format(breaks="False"))
    (checkout.parent / "lucky.py").write_text(BY_LUCK)
    settings = f'extensions = ["lucky.py"]\n{BRISK}'
    run = command(checkout.parent, "run", "fork", "--contract=fork.lucky", settings=settings)
    found = run.violations("fork.lucky")["fork.lucky/goes-on"]
    assert (found["warm_only"], found["steps"][-1]) == (False, "stop"), run.output


def test_watch_replays_when_the_checkout_changes(checkout):
    runner = checkout / "backend/runner.py"
    runner.write_text(RUNNER.format(breaks="True"))
    steps = [{"do": name} for name in ("upload", "build", "prepare")]
    steps += [{"do": "start", "max_rounds": 2}, {"do": "await-end"}]
    replay = {"format": 2, "stack": "checkout", "violation": f"{CAP}/cap-exceeded"}
    (folder := checkout.parent / "replays").mkdir()
    (folder / "cap.json").write_text(json.dumps(replay | {"scenario": {"steps": steps}}))
    arguments = [*COMMAND, "replay", "--watch", folder, f"--stack={checkout}"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(arguments, env=environment(), **output) as watch:

        def one_pass():
            return "".join(iter_until(watch.stdout, "Watching"))

        try:
            first = one_pass()
            runner.write_text(RUNNER.format(breaks="False"))
            second = one_pass()
        finally:
            watch.terminate()
    assert f"{CAP}/cap-exceeded: await-end\n" in first
    assert ("\nstill failing: " in first, "\nfixed: " in second) == (True, True), first + second
    assert watch.returncode == 0


def iter_until(lines, word):
    for each in lines:
        if each.startswith(word):
            return
        yield each
