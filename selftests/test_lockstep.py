"""Requests that were sent together run in lockstep, and never hang on each other."""

import importlib.util
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

from mirofish_contracts.stack import environment, tracing

SPEC = importlib.util.spec_from_file_location("it", environment.STARTUP / "mirofish_lockstep.py")
lockstep = importlib.util.module_from_spec(SPEC)
SPEC.loader.exec_module(lockstep)


def together(*requests, seconds=60):
    header = f"{uuid.uuid4().hex} {len(requests)} {seconds}"

    def serve(request):
        with lockstep.joined(header) as probe:
            return request(probe)

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(serve, requests))


def test_both_sides_name_the_same_header():
    assert lockstep.HEADER == tracing.LOCKSTEP_HEADER


def test_no_request_gets_ahead_of_one_that_is_still_running():
    seen = []

    def counting(to):
        return lambda probe: [(probe(), seen.append(number)) for number in range(to)]

    together(counting(200), counting(100), counting(200))
    assert seen == sorted([*range(200), *range(100), *range(200)])


def test_the_holder_of_a_lock_stops_waiting_for_the_others():
    lock, started = threading.Lock(), []

    def start(probe):
        with lock:
            probe()
            is_first = not started
            probe()
            started.append(1)
            return is_first

    assert sorted(together(start, start, seconds=0.05)) == [False, True]


def test_polling_for_a_lock_does_not_slow_its_holder():
    done = threading.Event()

    def owner(probe):
        for _ in range(100_000):
            probe()
        done.set()

    def poller(probe):
        polls = 0
        while not done.wait(0.01):
            probe()
            polls += 1
        return polls

    assert together(owner, poller, seconds=0.1)[1] < 50_000
