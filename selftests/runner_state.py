"""Prints what a runner's script can see of its process. `test_fork_server.py` runs it."""

import json
import logging
import multiprocessing.process
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import threading
import time


def root_logger():
    root = logging.getLogger()
    return [root.level, [[repr(each), each.formatter._fmt] for each in root.handlers]]


def leads():
    ids = (os.getpgrp(), os.getpgid(0), os.getpgid(os.getpid()), os.getsid(0))
    return [each == os.getpid() for each in ids]


def after(change):
    try:
        getattr(os, change)()
    except OSError as error:
        return repr(error)
    return leads()


state = {"warm": "torch" in sys.modules, "logger at first": root_logger()}
# Half of the runs set logging up before the libraries can.
if sys.argv[1] == "setsid":
    logging.basicConfig(level="INFO", format="script: %(message)s", stream=sys.stdout)

import oasis  # noqa: E402, F401

logging.warning("a warning")
logging.error("an error")
draws = {"random": random.random(), "torch": float(sys.modules["torch"].rand(1))}
if numpy := sys.modules.get("numpy"):
    draws["numpy"] = numpy.random.random()
state |= {
    "random": draws,
    "logger": root_logger(),
    "temporary folder": tempfile.gettempdir(),
    "time zone": [time.tzname, time.localtime(0).tm_hour],
    "environment": {k: v for k, v in os.environ.items() if not k.startswith("MIROFISH_CONTRACTS")},
    "interpreter": [sys.executable, sys.path, sys.getrecursionlimit(), threading.active_count()],
    "first folder": multiprocessing.process.ORIGINAL_DIR,
    "streams": [
        [each.encoding, each.errors, each.line_buffering, each.write_through]
        for each in (sys.stdin, sys.stdout, sys.stderr)
    ],
    "limits": [
        os.nice(0),
        resource.getrlimit(resource.RLIMIT_NOFILE),
        list(os.sched_getaffinity(0)),
    ],
    "signals": [repr(signal.getsignal(each)) for each in sorted(signal.valid_signals())],
    "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
    "a child's own session": subprocess.run(["true"], preexec_fn=os.setsid).returncode,
    "groups": [leads(), after(sys.argv[1]), after("setpgrp"), after("setsid")],
}
print(json.dumps(state))
