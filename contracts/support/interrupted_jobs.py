"""Reads what a job did after it was asked for again, or told to end, in the middle."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from contracts.support.canaries import documents_text
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.observations import Hold
from mirofish_contracts.core.steps import During
from mirofish_contracts.pipeline.canaries import MOST_SECTIONS, canaries_in, canary
from mirofish_contracts.pipeline.halting import calls_since, job_of


class HeldJob(NamedTuple):
    name: str
    act: Act
    inner: list[Act]
    calls: list[Call]
    later: list[Call]
    """The calls that began after the provider had let the job go on."""


def held_jobs(history: History) -> Iterator[HeldJob]:
    for act in history.acts_of(During):
        if (released := act.saw(Hold).released_at) is not None:
            calls = [call for call in calls_since(history.calls, act.began) if call.at <= act.ended]
            later = calls_since(calls, released)
            yield HeldJob(job_of(act.step), act, history.inside(act), calls, later)


def is_last_work(history: History, job: str, call: Call) -> bool:
    """Whether a call is for the last piece of a job's work."""
    if job == "prepare":
        return call.stage == "agent-config"
    if not (planted := history.scenario.script.canaries):
        return False
    if job == "build":
        return any(e in call.prompt for e in canaries_in(documents_text(history), "line")[-1:])
    return canary("text", min(planted.sections, MOST_SECTIONS) - 1, 0) in call.reply


def was_done_twice(history: History, job: HeldJob) -> bool:
    """Whether two jobs went on side by side: all work was done twice, the last of it afterwards."""

    def work(call: Call) -> tuple[str, ...]:
        reply = re.sub(r"zqedition\d+z", "", call.reply)
        return call.stage, reply, *canaries_in(call.prompt, "line")[-1:]

    last = Counter(work(call) for call in job.later if is_last_work(history, job.name, call))
    everything = Counter(map(work, job.calls))
    doubled = sum(count > 1 for count in everything.values())
    # A stage may get a prompt that differs by chance, and so a reply that does.
    return max(last.values(), default=0) > 1 and doubled >= 0.8 * len(everything)
