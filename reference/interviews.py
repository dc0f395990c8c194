"""Passes questions to a finished run's agents, through files that its runner watches."""

import time

from reference import runs
from reference.defects import Defect, active
from reference.errors import NotFound, ProviderError, Refused, TimedOut
from reference.store import Json, new_id, read, rows, write

DEFAULT_SECONDS = 25
LONGEST_SECONDS = 300

DEFECTS = {
    "last-answer-for-all": Defect(
        "conserved.interviews", "Agents that are asked together all get the last one's answer."
    ),
}


def ask(simulation: Json, questions: list[Json], seconds: float) -> list[Json]:
    """Gets an answer to each question, on the platform that it names or else on each one."""
    run = runs.latest(simulation)
    if not run or not run.takes_interviews:
        raise Refused("No environment is open. Run the simulation to its end, then ask.")
    addressed = []
    for question in questions:
        agent_id, platforms = question["agent_id"], run.record["platforms"]
        if not 0 <= agent_id < simulation["profiles_count"]:
            raise NotFound(f"There is no agent {agent_id}.")
        named = question["platform"]
        if named and named not in platforms:
            raise Refused(f"The run did not use {named}. Ask on {platforms[0]}.")
        addressed += [
            {"agent_id": agent_id, "prompt": question["prompt"], "platform": platform}
            for platform in ([named] if named else platforms)
        ]
    path = run.folder / f"{new_id('interview')}.questions"
    write(path, addressed)
    deadline = time.monotonic() + min(seconds, LONGEST_SECONDS)
    while (outcome := read(path.with_suffix(".answers"))) is None:
        if not run.process():
            raise Refused("The environment closed before the agents answered.")
        if time.monotonic() > deadline:
            raise TimedOut("The agents did not answer in time. Give a longer timeout.")
        time.sleep(0.02)
    path.with_suffix(".answers").unlink()
    if "error" in outcome:
        raise ProviderError(outcome["error"])
    if active("last-answer-for-all"):
        return [
            each | {"response": outcome["answers"][-1]["response"]} for each in outcome["answers"]
        ]
    return list(outcome["answers"])


def history(simulation: Json) -> list[Json]:
    """The interviews of the latest run, newest first."""
    run = runs.latest(simulation)
    return rows(run.folder / "interviews.jsonl")[::-1] if run else []
