"""From a graph to the agents and the settings of a simulation."""

import json
from typing import Any, NamedTuple

from reference import config, graph, jobs, llm
from reference.defects import Defect, active
from reference.errors import BadReply, Refused
from reference.store import Json, graphs, now, projects, read, simulations, tasks, write

BATCH = 50
MOST_AGENTS = 1000
EVERY_HOUR = list(range(24))

PROFILE_PROMPT = """Invent a social media account for {name}, of the kind {kind}.
Give "bio", "persona", "age", "gender", "mbti", "country", "profession" and "interested_topics".
{limits}

Known facts:
{facts}"""

TIME_PROMPT = """Set the clock of a simulation with {population} agents.
Give "peak_hours" (a list of hours of the day), and these whole numbers:
{limits}

Request: {request}"""

EVENT_PROMPT = """Write the opening of a simulation. Give "hot_topics", "narrative_direction" and
"initial_posts" (rows of content and poster_type, one of: {kinds}).

Request: {request}"""

AGENT_PROMPT = """Set how each agent behaves. Give "agent_configs": a row for each, with its
agent_id, stance, active_hours (a list of hours of the day) and:
{limits}

Request: {request}

Agents:
{agents}"""

DEFECTS = {
    "unbounded-population": Defect("capacity.commitment-bounded", "Any number of agents is made."),
    "unclamped-horizon": Defect(
        "rounds.within-range", "The model's hours and minutes are used whatever their size."
    ),
    "uncoerced-time-config": Defect(
        "rounds.ready-is-startable", "Hours and minutes that are not numbers are stored as given."
    ),
    "unenforced-agent-limits": Defect(
        "rounds.stated-limits", "An agent's settings may lie outside the prompt's ranges."
    ),
    "drops-agents-silently": Defect(
        "agents.count-conserved", "Preparation reads only the first 100 entities."
    ),
    "overbooks-agents": Defect(
        "agents.within-population", "Agents are scheduled repeatedly to fill the hourly number."
    ),
    "clamps-an-hour-late": Defect("rounds.within-range", "The hours are clamped at 169."),
    "clamps-only-the-display": Defect(
        "rounds.within-range",
        "Every view shows clamped hours and minutes, and the runner plays the model's.",
    ),
}


class Options(NamedTuple):
    entity_types: list[str] | None
    use_llm: bool
    workers: int


class Limit(NamedTuple):
    """A range that a prompt states and the code enforces. The default's type is the field's."""

    lowest: float
    highest: float
    default: float

    def __str__(self) -> str:
        return f"{self.lowest}{' to ' if self.lowest < 0 else '-'}{self.highest}"

    def coerce(self, value: Any) -> float:
        number = llm.number(value)
        return self.default if number is None else type(self.default)(number)

    def enforce(self, value: Any) -> float:
        return min(max(self.coerce(value), self.lowest), self.highest)


PROFILE_LIMITS = {"age": Limit(13, 100, 35)}
HORIZON_LIMITS = {
    "total_simulation_hours": Limit(1, 99999, 72) if active("wider-range") else Limit(24, 168, 72),
    "minutes_per_round": Limit(30, 120, 60),
}
AGENT_LIMITS = {"activity_level": Limit(0.0, 1.0, 0.5), "sentiment_bias": Limit(-1.0, 1.0, 0.0)}


def _describe(limits: dict[str, Limit]) -> str:
    return "\n".join(f"- {field}: {limit}" for field, limit in limits.items())


def _enforced(limits: dict[str, Limit], reply: Json) -> Json:
    return {field: limit.enforce(reply.get(field)) for field, limit in limits.items()}


def profiles_of(simulation_id: str) -> list[Json]:
    return list(read(simulations.folder(simulation_id) / "reddit_profiles.json", []))


def config_of(simulation_id: str) -> Json | None:
    found: Json | None = read(simulations.folder(simulation_id) / "simulation_config.json")
    return found


def begin(simulation: Json, options: Options) -> Json:
    """Starts the job, and returns the simulation as it then is."""
    simulation_id = simulation["simulation_id"]
    request = projects.get(simulation["project_id"])["simulation_requirement"]
    entities = graph.entities(graphs.get(simulation["graph_id"]), options.entity_types)
    excluded = max(0, len(entities) - 100) if active("own-admissions") else 0
    if active("drops-agents-silently") or excluded:
        entities = entities[:100]
    if len(entities) > MOST_AGENTS and not active("unbounded-population"):
        raise Refused(
            f"There are {len(entities)} entities. Choose types with {MOST_AGENTS} at most."
        )
    task_id = jobs.create("simulation_prepare", simulation_id=simulation_id)
    simulation = simulations.update(
        simulation_id,
        status="preparing",
        prepare_task_id=task_id,
        config_generated=False,
        entities_count=len(entities),
        entities_excluded=excluded,
        entity_types=graph.kinds_of(entities),
        error=None,
    )
    jobs.launch(
        task_id, simulation["project_id"], lambda: _prepare(simulation, request, entities, options)
    )
    return simulation


def _prepare(simulation: Json, request: str, entities: list[Json], options: Options) -> Json:
    simulation_id = simulation["simulation_id"]
    folder = simulations.folder(simulation_id)
    profiles = make_profiles(entities, use_llm=options.use_llm, workers=options.workers)
    write(folder / "reddit_profiles.json", profiles)
    tasks.update(simulation["prepare_task_id"], progress=70, message="Configuring")
    time_config, reasoning = _time_config(request, len(profiles))
    event_config = _event_config(request, profiles)
    batches = [profiles[start : start + BATCH] for start in range(0, len(profiles), BATCH)]
    agent_configs = jobs.in_parallel(lambda batch: _agent_configs(request, batch), batches)
    settings = {
        **{key: simulation[key] for key in ("format", "simulation_id", "project_id", "graph_id")},
        "simulation_requirement": request,
        "time_config": time_config,
        "event_config": event_config,
        "agent_configs": [row for batch in agent_configs for row in batch],
        "twitter_config": {"platform": "twitter"},
        "reddit_config": {"platform": "reddit"},
        "llm_model": config.model_name(),
        "generated_at": now(),
        "generation_reasoning": reasoning,
    }
    write(folder / "simulation_config.json", settings)
    return simulations.update(
        simulation_id,
        status="ready",
        profiles_count=len(profiles),
        config_generated=True,
        config_reasoning=reasoning,
    )


def make_profiles(
    entities: list[Json], *, use_llm: bool, workers: int = jobs.MOST_WORKERS
) -> list[Json]:
    if not entities:
        raise Refused("The graph has no entities to make agents of. Upload a fuller document.")
    return jobs.in_parallel(lambda pair: _profile(*pair, use_llm), enumerate(entities), workers)


def _profile(agent_id: int, entity: Json, use_llm: bool) -> Json:
    name, kind = entity["name"], entity["labels"][0]

    def read_profile(reply: Json) -> Json:
        if not llm.text(reply.get("persona")):
            raise BadReply("it has no 'persona'")
        return {
            "user_id": agent_id,
            "username": f"agent_{agent_id}",
            "name": name,
            **{
                field: llm.text(reply.get(field), "unknown")
                for field in ("bio", "persona", "gender", "mbti", "country", "profession")
            },
            **_enforced(PROFILE_LIMITS, reply),
            "interested_topics": llm.texts(reply.get("interested_topics")),
            "source_entity_uuid": entity["uuid"],
            "source_entity_type": kind,
            "created_at": now(),
        }

    if not use_llm:
        return read_profile({"bio": entity["summary"], "persona": entity["summary"]})
    attributes = [f"{key}: {value}" for key, value in entity["attributes"].items()]
    facts = "\n".join([*attributes, *(edge["fact"] for edge in entity["related_edges"][:10])])
    prompt = PROFILE_PROMPT.format(
        name=name, kind=kind, limits=_describe(PROFILE_LIMITS), facts=facts
    )
    return llm.ask_json("profile", prompt, read_profile)


def _time_config(request: str, population: int) -> tuple[Json, str]:
    """Asks for the time configuration. Also returns a note on each value that was changed."""
    per_hour = Limit(1, population, population)
    limits = {**HORIZON_LIMITS, "agents_per_hour_min": per_hour, "agents_per_hour_max": per_hour}

    def read_times(reply: Json) -> tuple[Json, str]:
        if not reply.keys() & limits.keys():
            raise BadReply("it has no 'total_simulation_hours'")
        clock = _enforced(limits, reply)
        for field, limit in limits.items():
            value = reply.get(field, limit.default)
            if field not in HORIZON_LIMITS:
                if active("overbooks-agents"):
                    clock[field] = max(limit.coerce(value), 1)
            elif active("uncoerced-time-config") and not isinstance(value, int | float):
                clock[field] = value
            elif active("clamps-an-hour-late") and field == "total_simulation_hours":
                clock[field] = limit._replace(highest=limit.highest + 1).enforce(value)
            elif active("unclamped-horizon") or active("ui-unconfirmed-commitment"):
                clock[field] = limit.coerce(value) or limit.default
        clock["agents_per_hour_min"] = min(
            clock["agents_per_hour_min"], clock["agents_per_hour_max"]
        )
        notes = [
            f"{field} is {value} where the model gave {reply.get(field)!r:.40}."
            for field, value in clock.items()
            if value != reply.get(field) and field in HORIZON_LIMITS
        ]
        if active("clamps-only-the-display"):
            clock["as_answered"] = [
                limit.coerce(reply.get(field)) or limit.default
                for field, limit in HORIZON_LIMITS.items()
            ]
        clock["peak_hours"] = _hours(reply.get("peak_hours"), [])
        return clock, " ".join(notes)

    prompt = TIME_PROMPT.format(population=population, limits=_describe(limits), request=request)
    if active("reworded-prompts"):
        prompt = prompt.replace(
            "simulation_hours: ", "simulation_hours: For a 1-2 week event, choose "
        )
        prompt += "\nThe initial_posts are written later."
    return llm.ask_json("time configuration", prompt, read_times)


def _hours(value: Any, default: list[int]) -> list[int]:
    if not isinstance(value, list):
        return default
    named = {llm.number(hour) for hour in value}
    return [hour for hour in EVERY_HOUR if hour in named]


def _event_config(request: str, profiles: list[Json]) -> Json:
    posters = {each["source_entity_type"].casefold(): each["user_id"] for each in profiles[::-1]}

    def read_events(reply: Json) -> Json:
        posts = []
        for row in llm.rows(reply, "initial_posts", key="content"):
            kind = llm.text(row.get("poster_type"))
            poster = posters.get(kind.casefold(), 0)
            posts.append(
                {"content": row["content"], "poster_type": kind, "poster_agent_id": poster}
            )
        return {
            "hot_topics": llm.texts(reply.get("hot_topics")),
            "narrative_direction": llm.text(reply.get("narrative_direction")),
            "initial_posts": posts,
        }

    prompt = EVENT_PROMPT.format(kinds=", ".join(posters), request=request)
    return llm.ask_json("event configuration", prompt, read_events)


def _agent_configs(request: str, profiles: list[Json]) -> list[Json]:
    agents = [
        {
            "agent_id": profile["user_id"],
            "entity_name": profile["name"],
            "entity_type": profile["source_entity_type"],
        }
        for profile in profiles
    ]

    def read_configs(reply: Json) -> list[Json]:
        listed = reply.get("agent_configs")
        by_id = {
            llm.number(row.get("agent_id")): row
            for row in (listed if isinstance(listed, list) else [])
            if isinstance(row, dict)
        }
        configs = []
        for agent, profile in zip(agents, profiles, strict=True):
            if (row := by_id.get(agent["agent_id"])) is None:
                raise BadReply(f"it has no row for agent {agent['agent_id']}")
            configs.append(
                {**agent, "entity_uuid": profile["source_entity_uuid"], **_behaviour(row)}
            )
        return configs

    listing = "\n".join(json.dumps(agent, ensure_ascii=False) for agent in agents)
    prompt = AGENT_PROMPT.format(limits=_describe(AGENT_LIMITS), request=request, agents=listing)
    return llm.ask_json("agent configuration", prompt, read_configs)


def _behaviour(row: Json) -> Json:
    numbers = _enforced(AGENT_LIMITS, row)
    if active("unenforced-agent-limits"):
        numbers = {field: limit.coerce(row.get(field)) for field, limit in AGENT_LIMITS.items()}
    return {
        **numbers,
        "active_hours": _hours(row.get("active_hours"), EVERY_HOUR),
        "stance": llm.text(row.get("stance"), "neutral"),
    }
