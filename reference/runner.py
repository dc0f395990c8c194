"""The process that plays one run.

It shares only files with the backend, so it survives the backend's death. After its last round it
answers interviews until it is ended.
"""

import random
import threading
import time
from collections import deque
from pathlib import Path

from reference import graph, jobs, preparation
from reference.agents import Agent
from reference.defects import Defect, active
from reference.errors import ContextOverflow, ProviderError, reason_for
from reference.store import Json, append, now, read, write

FEED_POSTS = 5
FEED_CHARACTERS = 400
POLL_SECONDS = 0.05

DEFECTS = {
    "logs-only-posts": Defect("conserved.actions", "The action log drops all but posts."),
    "ignores-active-hours": Defect("effective.settings", "Agents act outside their active hours."),
    "silent-idle-run": Defect(
        "failure.empty-success", "A run in which nobody acted completes like any other."
    ),
}


class Runner:
    def __init__(self, folder: Path) -> None:
        self.folder, simulation_id = folder, folder.parent.name
        self.plan: Json = read(self.folder / "plan.json")
        self.settings: Json = preparation.config_of(simulation_id) or {}
        profiles = preparation.profiles_of(simulation_id)
        self.agents = {
            platform: [
                Agent(
                    platform,
                    profile,
                    behaviour,
                    self.settings["event_config"]["narrative_direction"],
                )
                for profile, behaviour in zip(profiles, self.settings["agent_configs"], strict=True)
            ]
            for platform in self.plan["platforms"]
        }
        self.feeds = {platform: deque[Json](maxlen=FEED_POSTS) for platform in self.agents}
        self.random = random.Random(0)
        self.round = 0
        self.anyone_acted = False
        self.missed: list[str] = []

    def play(self) -> bool:
        """Plays every round, and tells whether the run completed."""
        try:
            for agents in self.agents.values():
                for post in self.settings["event_config"]["initial_posts"]:
                    poster = agents[post["poster_agent_id"]]
                    self._record(poster, "create_post", {"content": post["content"]})
            while self.round < self.plan["rounds"]:
                if active("stop-waits-for-provider") and (self.folder / "stopped.json").exists():
                    return False
                self.round += 1
                self._write_progress("running")
                self._play_round()
        except Exception as error:
            self._write_progress("failed", reason_for(error))
            return False
        self._write_progress("completed")
        return True

    def _play_round(self) -> None:
        scheduled = [agent for agents in self.agents.values() for agent in self._schedule(agents)]
        self.anyone_acted |= bool(scheduled)
        feeds = {platform: list(feed) for platform, feed in self.feeds.items()}
        turns = jobs.in_parallel(lambda agent: self._turn(agent, feeds[agent.platform]), scheduled)
        said = [_quote(action) for turn in turns for action in turn if _content(action)]
        if said and self.plan["graph_memory"]:
            graph.add_passage(self.settings["graph_id"], "\n".join(said))

    def _schedule(self, agents: list[Agent]) -> list[Agent]:
        clock = self.settings["time_config"]
        hour = (self.round - 1) * self.plan.get("minutes", clock["minutes_per_round"]) // 60 % 24
        available = [
            agent
            for agent in agents
            if (hour in agent.behaviour["active_hours"] or active("ignores-active-hours"))
            and self.random.random() < agent.behaviour["activity_level"]
        ]
        fewest, most = clock["agents_per_hour_min"], clock["agents_per_hour_max"]
        wanted = most if hour in clock["peak_hours"] else self.random.randint(fewest, most)
        if active("overbooks-agents") and wanted > len(agents):
            return (available * 4)[:wanted]
        return self.random.sample(available, min(wanted, len(available)))

    def _turn(self, agent: Agent, feed: list[Json]) -> list[Json]:
        others = (post for post in feed if post["agent_id"] != agent.profile["user_id"])
        try:
            actions = agent.act("\n".join(_quote(post)[:FEED_CHARACTERS] for post in others))
        except ProviderError as error:
            overflow = isinstance(error, ContextOverflow)
            if active("ignores-context-overflow" if overflow else "swallows-provider-errors"):
                return []
            if active("own-admissions"):
                self.missed.append(agent.profile["name"])
                return []
            raise
        return [self._record(agent, name, arguments) for name, arguments in actions]

    def _record(self, agent: Agent, name: str, arguments: Json) -> Json:
        action = {
            "round_num": self.round,
            "timestamp": now(),
            "platform": agent.platform,
            "agent_id": agent.profile["user_id"],
            "agent_name": agent.profile["name"],
            "action_type": name.upper(),
            "action_args": arguments,
            "result": None,
            "success": True,
        }
        if name == "create_post" or not active("logs-only-posts"):
            append(self.folder / f"{agent.platform}.jsonl", action)
        if _content(action):
            self.feeds[agent.platform].append(action)
        return action

    def _write_progress(self, status: str, error: str | None = None) -> None:
        progress = {"status": status, "round": self.round, "error": error, "updated_at": now()}
        if status == "completed" and not self.anyone_acted and not active("silent-idle-run"):
            progress["warning"] = "No agent was active in any round. Run more rounds."
        write(self.folder / "progress.json", progress | {"turns_missed": len(self.missed)})

    def serve_interviews(self) -> None:
        while self.folder.exists() and not (self.folder / "stopped.json").exists():
            for path in self.folder.glob("*.questions"):
                questions = read(path)
                path.unlink()
                threading.Thread(target=self._answer, args=(path, questions), daemon=True).start()
            time.sleep(POLL_SECONDS)

    def _answer(self, path: Path, questions: list[Json]) -> None:
        def answer(question: Json) -> Json:
            agent = self.agents[question["platform"]][question["agent_id"]]
            row = {**question, "response": agent.answer(question["prompt"]), "timestamp": now()}
            append(self.folder / "interviews.jsonl", row)
            return row

        try:
            outcome: Json = {"answers": jobs.in_parallel(answer, questions)}
        except Exception as error:
            outcome = {"error": reason_for(error)}
        write(path.with_suffix(".answers"), outcome)


def _content(action: Json) -> str:
    return str(action["action_args"].get("content", ""))


def _quote(action: Json) -> str:
    return f"{action['agent_name']}: {_content(action)}"


def main(folder: Path) -> None:
    runner = Runner(folder)
    if runner.play():
        runner.serve_interviews()
