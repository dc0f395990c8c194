"""What the user uploads and what the model makes of it arrive whole, up to the agents."""

from collections.abc import Callable, Iterator
from typing import Any

from contracts.support.canaries import (
    done,
    listed,
    number_of,
    owner_of,
    prompts,
    resident,
    residents_by_id,
    text_of,
    unreached,
)
from contracts.support.store_faults import after_store_faults
from contracts.support.trail import CAUSES, Thing, Trail, unowned
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, contract
from mirofish_contracts.core.history import Act, History
from mirofish_contracts.core.json_values import mapping, rows
from mirofish_contracts.core.steps import AwaitEnd, Build, Prepare, Report, Upload
from mirofish_contracts.core.steps.canaries import Converse, ReadViews
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of

# Beyond this, a stack may show the ontology's model only a part of the documents.
_SHORT = 20_000
_ASKED_ABOUT_THE_REQUEST: dict[Any, tuple[str, ...]] = {
    Upload: ("ontology",),
    Prepare: ("time-config", "event-config", "agent-config"),
    Report: ("outline", "section"),
    Converse: ("chat",),
}


@contract(
    "conserved.documents",
    "Every line of every document reaches extraction, and the request reaches each planning stage.",
    boundary="user -> graph",
    behind="build",
    causes=CAUSES,
    must_reach=("document text at the extraction prompts",),
    help=Help(
        harm="misleads",
        tries="It uploads several files with a word in each line, and looks for each word in the "
        "prompts.",
        why="The forecast rests on a part of the evidence, and nobody is told.",
        fix="Pass the whole text on, or say what was cut.",
        steps=("upload", "build", "prepare"),
    ),
)
@reads_whole_texts()
def documents(history: History) -> Iterator[Finding]:
    yield from unreached(history, Build)
    if not (upload := done(history, Upload)):
        return
    scenario, text = history.scenario, "\n".join(each.text for each in history.scenario.documents)
    planted = canaries_in(text, "line")
    if len(text) < _SHORT:
        seen = unowned(canaries_in(prompts(history, "ontology")))
        trail = Trail(history, "document text", unowned(planted))
        yield from trail.at("the ontology prompt", seen, upload, ordered=True)
    if build := done(history, Build):
        arrived = set(canaries_in(prompts(history, "extraction")))
        # A chunk may end in the middle of a word, but never of two in a row.
        cut = {
            each
            for before, each, after in zip(planted, planted[1:], planted[2:], strict=False)
            if before in arrived and after in arrived
        }
        trail = Trail(history, "document text", unowned(planted))
        yield from trail.at("the extraction prompts", unowned(arrived | cut), build)

    files = rows(upload.data(routes.UPLOAD).get("files"))
    trail = Trail(history, "file name", unowned(each.name for each in scenario.documents))
    names = [each.name for row in files for each in scenario.documents if each.name in row.values()]
    yield from trail.at("the project", unowned(names) if files else None, upload, once=True)
    trail = Trail(history, "context", unowned(canaries_in(upload.step, "context")))
    yield from trail.at(
        "the ontology prompt", unowned(canaries_in(prompts(history, "ontology"))), upload
    )
    for kind, stages in _ASKED_ABOUT_THE_REQUEST.items():
        for stage in stages:
            if (act := done(history, kind)) and history.calls_at(stage):
                trail = Trail(history, "request", unowned(canaries_in(scenario.request)))
                yield from trail.at(
                    f"the {stage} prompt", unowned(canaries_in(prompts(history, stage))), act
                )


@contract(
    "conserved.graph",
    "Each type, entity and relation that the model gives is stored as given, and reaches the "
    "persona of those whom it is about.",
    boundary="model -> graph",
    behind="prepare",
    causes=CAUSES,
    must_reach=("relation at the graph",),
    help=Help(
        harm="misleads",
        tries="The model gives each type, entity and relation a word, which is looked for in the "
        "graph and in the persona prompts.",
        why="Agents are built from relations that are missing, reversed or about someone else.",
        fix="Store each as the model gave it, and give it to its owner.",
        steps=("build", "prepare"),
    ),
)
@reads_whole_texts()
def graph(history: History) -> Iterator[Finding]:
    yield from after_store_faults(history)
    yield from unreached(history, Build)
    upload, build = done(history, Upload), done(history, Build)
    if not (upload and build):
        return
    yield from _types(history, upload, build)
    replies = "\n".join(c.reply for c in history.calls_at("extraction") if c.at <= build.ended)
    population, stored = history.scenario.script.agents, build.data(routes.GRAPH)
    ties = [
        canaries.tie_of(parts_of(each)[1][0], population) for each in canaries_in(replies, "fact")
    ]
    people = sorted({end for tie in ties for end in tie[:2]})
    nodes = [(resident(node.get("name")), node) for node in rows(stored.get("nodes"))]
    by_uuid = {str(node.get("uuid")): owner for owner, node in nodes}

    entities = Trail(history, "entity", [(f"resident {n}", "exists") for n in people])
    yield from entities.at("the graph", [(owner, "exists") for owner, _ in nodes], build, once=True)
    present = [number_of(owner) for owner, _ in entities.things]
    typed = Trail(
        history, "entity's type", [(f"resident {n}", canaries.type_of(n)) for n in present]
    )
    labels = [
        (o, each)
        for o, node in nodes
        for each in canaries.ENTITY_TYPES
        if each in str(node.get("labels"))
    ]
    yield from typed.at("the graph", labels, build)
    said = [n for n in present if canary("role", n) in replies and _extracts_itself(history)]
    roles = Trail(
        history, "entity's attribute", [(f"resident {n}", canary("role", n)) for n in said]
    )
    found = [(owner, each) for owner, node in nodes for each in canaries_in(node, "role")]
    yield from roles.at("the graph", found, build, private=True)

    def ends(source: Any, target: Any) -> str:
        return f"the relation from {source} to {target}"

    due = [tie for tie in ties if {tie.source, tie.target} <= set(present)]
    owned = [(ends(f"resident {t.source}", f"resident {t.target}"), t.canary) for t in due]
    edges = [
        (edge, each) for edge in rows(stored.get("edges")) for each in canaries_in(edge.get("fact"))
    ]
    found_edges: list[Thing] = [
        (
            ends(*(by_uuid.get(str(edge.get(f"{end}_node_uuid"))) for end in ("source", "target"))),
            each,
        )
        for edge, each in edges
    ]
    relations = Trail(history, "relation", owned)
    yield from relations.at("the graph", found_edges, build, once=True, private=True)
    kept = {tie for tie in due if tie.canary in {each for _, each in relations.things}}
    kinds = Trail(history, "relation's type", sorted((tie.canary, tie.type) for tie in kept))
    yield from kinds.at("the graph", [(w, str(e.get("name")).upper()) for e, w in edges], build)

    if prepare := done(history, Prepare):
        asked = [(resident(call.prompt), call.prompt) for call in history.calls_at("profile")]
        in_prompts = [(owner, each) for owner, prompt in asked for each in canaries_in(prompt)]
        whom = {owner for owner, _ in asked}
        yield from roles.branch(whom).at("the persona's prompt", in_prompts, prepare)
        for side, name in enumerate(("outgoing", "incoming")):
            facts = Trail(
                history, f"{name} relation", sorted((f"resident {t[side]}", t.canary) for t in kept)
            )
            yield from facts.branch(whom).at("the persona's prompt", in_prompts, prepare)


def _extracts_itself(history: History) -> bool:
    """A graph service is sent the bare text, and keeps what its own model finds."""
    return "entit" in prompts(history, "extraction").lower()


def _types(history: History, upload: Act, build: Act) -> Iterator[Finding]:
    ontology = mapping(upload.data(routes.UPLOAD).get("ontology"))
    in_prompts = prompts(history, "extraction")
    for kind, names in (("entity", canaries.ENTITY_TYPES), ("edge", canaries.EDGE_TYPES)):
        things = [(name.lower(), canary(f"{kind}type", n)) for n, name in enumerate(names)]
        stored = [
            (str(row.get("name")).lower(), each)
            for row in rows(ontology.get(f"{kind}_types"))
            for each in canaries_in(row)
        ]
        trail = Trail(history, f"{kind} type", things)
        yield from trail.at("the ontology", stored, upload, once=True, private=True)
        if _extracts_itself(history) and history.calls_at("extraction"):
            named = [each for each in things if each[0] in in_prompts.lower()]
            yield from trail.at("the extraction prompts", named, build)


@contract(
    "conserved.agents",
    "Each entity becomes one agent, with its own persona and settings on every platform.",
    boundary="prepare -> runner",
    behind="run",
    causes=CAUSES,
    must_reach=("persona at the agent's prompt",),
    help=Help(
        harm="misleads",
        tries="Each agent gets its own persona and settings, which are looked for in its files "
        "and its prompts.",
        why="Agents act with no character, or with that of another.",
        fix="Keep each field with its agent, on both platforms.",
        steps=("prepare", "await-end"),
        clues=("persona",),
    ),
)
@reads_whole_texts()
def agents(history: History) -> Iterator[Finding]:
    yield from unreached(history, Prepare)
    yield from unreached(history, AwaitEnd)
    build, prepare = done(history, Build), done(history, Prepare)
    if not (build and prepare):
        return
    assert isinstance(prepare.step, Prepare)
    wanted = prepare.step.entity_types or canaries.ENTITY_TYPES
    in_graph = {resident(node.get("name")) for node in rows(build.data(routes.GRAPH).get("nodes"))}
    people = sorted(o for o in in_graph if o and canaries.type_of(number_of(o)) in wanted)
    profiles = rows(prepare.data(routes.PROFILES).get("profiles"))
    config = prepare.data(routes.CONFIG)

    trail = Trail(history, "agent", [(owner, "exists") for owner in people])
    found = [(resident(each.get("name")), "exists") for each in profiles]
    yield from trail.at("the profiles", found, prepare, once=True)
    found = [(owner, "exists") for owner in residents_by_id(history).values()]
    yield from trail.at("the configuration", found, prepare, once=True)
    people = [str(owner) for owner, _ in trail.things]
    ids = [
        (owner, f"id {key}") for key, owner in residents_by_id(history).items() if owner in people
    ]
    found = [(resident(p.get("name")), f"id {p.get('user_id', n)}") for n, p in enumerate(profiles)]
    yield from Trail(history, "agent's id", ids).at("the profiles", found, prepare)

    if prepare.step.use_llm_for_profiles:
        yield from _personas(history, prepare, people, profiles)
    settings = [
        (resident(row.get("entity_name")), row) for row in rows(config.get("agent_configs"))
    ]
    for name in canaries.habits_of(0):
        given = [(owner, canaries.habits_of(number_of(owner))[name]) for owner in people]
        # A stack may raise a level of zero, and replace a stance that its prompt does not list.
        due = [(owner, _value(value)) for owner, value in given if value and not canaries_in(value)]
        held = [(owner, _value(row[name])) for owner, row in settings if name in row]
        yield from Trail(history, name, due).at("the configuration", held or None, prepare)
    yield from _events(history, prepare, config)


def _value(value: Any) -> str:
    if isinstance(value, list):
        return str(sorted(map(_value, value)))
    return f"{value:g}" if type(value) in (int, float) else str(value).lower()


def _personas(
    history: History, prepare: Act, people: list[str], profiles: list[dict[str, Any]]
) -> Iterator[Finding]:
    def owned(field: str, read: Callable[[Any], list[str]]) -> list[Thing]:
        given = ((o, canaries.profile_of(number_of(o), history.marker)[field]) for o in people)
        return [(owner, each) for owner, value in given for each in read(value)]

    for field in ("age", "gender", "mbti", "country"):
        trail = Trail(history, field, owned(field, lambda value: [_value(value)]))
        held = [(resident(p.get("name")), _value(p[field])) for p in profiles if field in p]
        yield from trail.at("the profiles", held or None, prepare)
    views, end = history.act(ReadViews), done(history, AwaitEnd)
    twitter = listed(views, routes.LIVE_PROFILES, "profiles", platform="twitter") or None
    for field in ("bio", "profession", "interested_topics", "persona"):
        trail = Trail(history, field, owned(field, canaries_in))
        on_twitter = trail.branch()
        yield from trail.at("the profiles", _words_by_name(profiles), prepare, private=True)
        if field in ("bio", "persona"):
            on_twitter.things = trail.things
            yield from on_twitter.at(
                "the Twitter profiles", _words_by_name(twitter), prepare, private=True
            )
        if field == "persona" and end:
            for platform in {call.platform for call in history.calls_at("agent")}:
                calls = [call for call in history.calls_at("agent") if call.platform == platform]
                told = [(owner_of(c), each) for c in calls for each in canaries_in(c.description)]
                own = (on_twitter if platform == "twitter" else trail).branch(map(owner_of, calls))
                yield from own.at("the agent's prompt", told, end, private=True)


def _words_by_name(profiles: list[dict[str, Any]] | None) -> list[Thing] | None:
    if profiles is None:
        return None
    return [(resident(each.get("name")), one) for each in profiles for one in canaries_in(each)]


def _events(history: History, prepare: Act, config: dict[str, Any]) -> Iterator[Finding]:
    events, by_id = mapping(config.get("event_config")), residents_by_id(history)
    trail = Trail(history, "event", unowned([canary("hottopic"), canary("narrative")]))
    yield from trail.at("the configuration", unowned(canaries_in(events)), prepare)
    # Only a type that has an agent can post.
    kinds = {canaries.type_of(number_of(owner)) for owner in by_id.values() if owner}
    posts = [
        post for post in canaries.opening_posts(history.marker) if post["poster_type"] in kinds
    ]
    due = [(f"a {post['poster_type']}", *canaries_in(post["content"])) for post in posts]
    stored = [
        (f"a {canaries.type_of(number_of(owner))}" if owner else None, each)
        for post in rows(events.get("initial_posts"))
        for owner in [by_id.get(str(post.get("poster_agent_id")))]
        for each in canaries_in(text_of(post.get("content")))
    ]
    trail = Trail(history, "opening post", [(owner, each) for owner, each in due])
    yield from trail.at("the configuration", stored, prepare, once=True, private=True)
    for name, value in history.scenario.script.replies.get("time-config", {}).items():
        if not name.startswith("agents_per_hour") and name in mapping(config.get("time_config")):
            held = unowned([_value(config["time_config"][name])])
            yield from Trail(history, name, unowned([_value(value)])).at(
                "the configuration", held, prepare
            )
