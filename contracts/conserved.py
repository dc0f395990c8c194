"""What the user, the model and the agents write arrives whole wherever it belongs.

Each contract reads the sources and destinations that its rows of `FLOWS` name. What is no canary,
such as an id or a round, it compares itself.
"""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from contracts.support.canaries import (
    Run,
    by_entity,
    calls_during,
    documents_text,
    done,
    entities_by_id,
    has_canaries,
    latest_config,
    listed,
    name_of,
    number_of,
    owner_of,
    resident,
    runs_of,
    type_of_owner,
    unreached,
)
from contracts.support.flow_checker import CAUSES, Destination, Items, Scope, comparable, unowned
from contracts.support.store_faults import after_store_faults
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, Unsure, contract
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.script import Canaries
from mirofish_contracts.core.steps import (
    AwaitEnd,
    Build,
    Prepare,
    PrepareAgain,
    Report,
    Start,
    Upload,
)
from mirofish_contracts.core.steps.canaries import Converse, Question, ReadViews
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of
from mirofish_contracts.pipeline.flows import ONCE, ORDERED, PRIVATE

# A stack may cut longer documents for the ontology prompt, and a longer report for the chat.
_WHOLE_DOCUMENTS, _WHOLE_REPORT = 20_000, 10_000
# A stack may forget a chat's older turns. Each has a question and an answer.
_REMEMBERED_MESSAGES = 6
_LOG, _CONFIG = "the action log", "the configuration"


@contract(
    "conserved.documents",
    "Every line of every document reaches extraction, and the request reaches each planning stage.",
    boundary="user -> graph",
    behind="build",
    causes=CAUSES,
    must_reach=("document text at the extraction prompts",),
    help=Help(
        tries="It uploads files with a distinct word in each line, and looks for each in prompts.",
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
    scope, text, build = Scope(history), documents_text(history), done(history, Build)
    lines = canaries_in(text, "line")
    found = set(canaries_in([call.prompt for call in history.calls_at("extraction")]))
    # A chunk may end in the middle of a canary, but never of two in a row.
    found |= {b for a, b, c in zip(lines, lines[1:], lines[2:], strict=False) if {a, c} <= found}
    yield from scope.check(
        "documents",
        short_documents=unowned(lines if len(text) < _WHOLE_DOCUMENTS else []),
        chunks=Destination("the extraction prompts", unowned(found) if build else None, build),
    )
    if files := rows(upload.data(routes.UPLOAD).get("files")):
        names = [each.name for each in history.scenario.documents]
        kept = unowned(name for row in files for name in names if name in row.values())
        project = Destination("the project", kept, upload)
        yield from scope.compare("file name", unowned(names), project, ONCE)


@contract(
    "conserved.graph",
    "Each type, entity and relation that the model gives is stored as given, and reaches the "
    "persona prompts of the entities that it is about.",
    boundary="model -> graph",
    behind="prepare",
    causes=CAUSES,
    must_reach=("relation at the graph",),
    help=Help(
        tries="The model puts a distinct word in each type, entity and relation, which is looked "
        "for in the graph and in the persona prompts.",
        why="Agents are built from relations that are missing, reversed or about someone else.",
        fix="Store each as the model gave it, and pass it to its entity's persona prompt.",
        steps=("build", "prepare"),
    ),
)
@reads_whole_texts()
def graph(history: History) -> Iterator[Finding]:
    yield from after_store_faults(history)
    yield from unreached(history, Build)
    if not ((upload := done(history, Upload)) and (build := done(history, Build))):
        return
    prompts = "\n".join(call.prompt for call in history.calls_at("extraction")).lower()
    # A graph service is sent the bare text, and keeps what its own model finds.
    extracts_itself = "entit" in prompts
    ontology = mapping(upload.data(routes.UPLOAD).get("ontology"))
    kinds = {"entitytype": canaries.ENTITY_TYPES, "edgetype": canaries.EDGE_TYPES}
    types: Items = [(name.lower(), canary(k, n)) for k in kinds for n, name in enumerate(kinds[k])]
    # A prompt need only name a type, and may leave out its description.
    named = [each for each in types if str(each[0]) in prompts] if extracts_itself else None

    def stored(key: str) -> Destination:
        content: Items = [(str(row.get("name")).lower(), row) for row in rows(ontology.get(key))]
        return Destination("the ontology", content, upload)

    yield from Scope(history, build).check(
        "ontology",
        types=types,
        entity_types=stored("entity_types"),
        edge_types=stored("edge_types"),
        named_types=Destination("the extraction prompts", named),
    )
    yield from _nodes_and_edges(history, build, extracts_itself)


def _nodes_and_edges(history: History, build: Act, extracts_itself: bool) -> Iterator[Finding]:
    """What depends on a lost entity or relation is not asked for, so one loss is one violation."""
    scope, data, prepare = Scope(history, build), build.data(routes.GRAPH), done(history, Prepare)
    said = canaries_in([c.reply for c in history.calls_at("extraction") if c.at <= build.ended])
    numbers = [parts_of(each)[1][0] for each in canaries_in(said, "fact")]
    relations = [canaries.tie_of(n, history.scenario.script.agents) for n in numbers]
    entities = sorted({end for each in relations for end in (each.source, each.target)})
    nodes = by_entity(data.get("nodes"))
    present = [n for n in entities if name_of(n) in dict(nodes)]
    roles = [n for n in present if extracts_itself and canary("role", n) in said]

    names = {str(node.get("uuid")): owner for owner, node in nodes}
    edges: Items = []
    edge_types: Items = []
    for edge in rows(data.get("edges")):
        source, target = (names.get(str(edge.get(f"{e}_node_uuid"))) for e in ("source", "target"))
        for fact in canaries_in(edge.get("fact")):
            edges.append((f"{source} -> {target}", fact))
            edge_types.append((fact, str(edge.get("name")).upper()))
    due = [each for each in relations if {each.source, each.target} <= set(present)]
    facts: Items = [(f"{name_of(e.source)} -> {name_of(e.target)}", e.canary) for e in due]
    kept = sorted({each for each, fact in zip(due, facts, strict=True) if fact in edges})
    asked: Items = [(resident(c.prompt), c.prompt) for c in history.calls_at("profile") if prepare]
    yield from scope.check(
        "graph",
        entities=[(name_of(n), n) for n in entities],
        attributes=[(name_of(n), canary("role", n)) for n in roles],
        relations=facts,
        outgoing=[(name_of(each.source), each.canary) for each in kept],
        incoming=[(name_of(each.target), each.canary) for each in kept],
        nodes=Destination("the graph", nodes),
        edges=Destination("the graph", edges),
        persona_prompts=Destination("the persona's prompt", asked, prepare, partial=True),
    )
    sent: Items = [(name_of(n), canaries.type_of(n)) for n in present]
    labels = [(o, t) for o, n in nodes for t in canaries.ENTITY_TYPES if t in str(n.get("labels"))]
    yield from scope.compare("entity's type", sent, Destination("the graph", labels))
    sent = [(each.canary, each.type) for each in kept]
    yield from scope.compare("relation's type", sent, Destination("the graph", edge_types))


@contract(
    "conserved.agents",
    "Each entity becomes one agent, with its own persona and settings on every platform.",
    boundary="prepare -> runner",
    behind="run",
    causes=CAUSES,
    must_reach=("persona at the agent's prompt",),
    help=Help(
        tries="Each agent gets its own persona and settings, which are looked for in its files "
        "and its prompts.",
        why="Agents act with no persona, or with that of another.",
        fix="Keep each field with its agent, on both platforms.",
        steps=("prepare", "await-end"),
    ),
)
@reads_whole_texts()
def agents(history: History) -> Iterator[Finding]:
    yield from unreached(history, Prepare)
    yield from unreached(history, AwaitEnd)
    if not ((build := done(history, Build)) and (prepare := done(history, Prepare))):
        return
    for act in history.acts_of(PrepareAgain):
        yield from _latest_answer(history, act, "event-config", routes.CONFIG, _CONFIG)
    assert isinstance(prepare.step, Prepare)
    scope, config = Scope(history, prepare), prepare.data(routes.CONFIG)
    types = prepare.step.entity_types or canaries.ENTITY_TYPES
    nodes = dict(by_entity(build.data(routes.GRAPH).get("nodes")))
    wanted = sorted(str(owner) for owner in nodes if type_of_owner(owner) in types)
    profiles = by_entity(prepare.data(routes.PROFILES).get("profiles"))
    ids: Items = [(owner, f"id {key}") for key, owner in entities_by_id(history).items()]
    kept = [owner for owner in wanted if owner in dict(profiles) and owner in dict(ids)]
    # A stack may raise a level of zero, and replace a stance that its prompt does not list.
    given = [(owner, canaries.habits_of(number_of(owner)).items()) for owner in kept]
    settings: Items = [(o, {k: v for k, v in own if v and not canaries_in(v)}) for o, own in given]
    # Only a type that has an agent can post.
    posters = {type_of_owner(owner) for owner, _ in ids}
    openings = canaries.opening_posts(history.marker)
    yield from scope.check(
        "configuration",
        entities=[(owner, owner) for owner in wanted],
        settings=settings,
        events=unowned([canary("hottopic"), canary("narrative")]),
        openings=[
            (post["poster_type"], post) for post in openings if post["poster_type"] in posters
        ],
        profiles=Destination("the profiles", profiles),
        agent_ids=Destination(_CONFIG, ids),
        agent_configs=Destination(_CONFIG, by_entity(config.get("agent_configs"), "entity_name")),
        event_config=Destination(_CONFIG, unowned([mapping(config.get("event_config"))])),
        initial_posts=Destination(_CONFIG, [(type_of_owner(o), t) for o, t in _openings(history)]),
    )
    if prepare.step.use_llm_for_profiles:
        yield from _personas(scope, kept, profiles)
    sent = [each for each in ids if each[0] in kept]
    found = [(owner, f"id {row.get('user_id', n)}") for n, (owner, row) in enumerate(profiles)]
    yield from scope.compare("agent's id", sent, Destination("the profiles", found))
    times = mapping(config.get("time_config"))
    for name, value in history.scenario.script.replies.get("time-config", {}).items():
        if name in times and not name.startswith("agents_per_hour"):
            stored = Destination(_CONFIG, unowned([comparable(times[name])]))
            yield from scope.compare(name, unowned([comparable(value)]), stored)


def _latest_answer(
    history: History, act: Act, stage: str, route: str, name: str
) -> Iterator[Finding]:
    """A job that ran again shows what the model answered this time."""
    replies = [call.reply for call in calls_during(history, act, stage)]
    result = Destination(name, unowned([act.data(route)]) if act.outcome == "done" else None)
    return Scope(history, act).check("latest answer", answer=unowned(replies[-1:]), result=result)


def _personas(scope: Scope, owners: list[str], profiles: Items) -> Iterator[Finding]:
    """MiroFish keeps the profiles as JSON, and a copy for Twitter as CSV."""
    history, end = scope.history, done(scope.history, AwaitEnd)
    twitter = listed(history.act(ReadViews), routes.LIVE_PROFILES, "profiles", platform="twitter")

    def prompts(platform: str | None) -> Destination:
        calls = [call for call in history.calls_at("agent") if end and call.platform == platform]
        content: Items = [(owner_of(call), call.description) for call in calls]
        return Destination("the agent's prompt", content, end, partial=True)

    yield from scope.check(
        "personas",
        model=[(owner, canaries.profile_of(number_of(owner), history.marker)) for owner in owners],
        json=Destination("the profiles", profiles),
        csv=Destination("the Twitter profiles", by_entity(twitter) or None),
        twitter=prompts("twitter"),
        reddit=prompts("reddit"),
        other=prompts(None),
    )


def _openings(history: History) -> Items:
    """The configuration's opening posts, each under its poster."""
    by_id = entities_by_id(history)
    posts = rows(mapping(latest_config(history).get("event_config")).get("initial_posts"))
    return [(by_id.get(str(post.get("poster_agent_id"))), post.get("content")) for post in posts]


@contract(
    "conserved.actions",
    "Each action of an agent is logged once, under its name and round, and others get to see it.",
    boundary="runner -> api",
    behind="run",
    causes=CAUSES,
    must_reach=("post at the action log",),
    help=Help(
        tries="Agents use every action that the stack offers, and the log is compared with the "
        "calls to the provider.",
        why="Counts and reports describe a run that did not happen.",
        fix="Log each action once, with its agent, round and target.",
        steps=("await-end", "start"),
    ),
)
def actions(history: History) -> Iterator[Finding]:
    yield from unreached(history, AwaitEnd)
    for run in runs_of(history):
        for platform in run.platforms:
            yield from _on_platform(history, run, platform)
        if not all(map(run.platform_of, run.calls)):
            yield Unsure(
                "an agent's description names no platform. Keep OASIS's own, or list this "
                "contract under [disabled]"
            )
            continue
        scope = Scope(history, run.views, run.calls, run.where)
        yield from scope.check(
            "run",
            posted=_taken(run, "create_post"),
            quoted=_taken(run, "quote_post"),
            commented=_taken(run, "create_comment"),
            posts=_stored(history, run, "posts"),
            comments=_stored(history, run, "comments"),
            post_log=_logged(run, "create_post"),
            quote_log=_logged(run, "quote_post"),
            comment_log=_logged(run, "create_comment"),
        )
        if log := listed(run.views, routes.ACTIONS, "actions"):
            yield from _log_rows(scope, run, log)
            yield from _log_rounds(scope, run, log)


def _taken(run: Run, action: str) -> Items:
    """The arguments that the model gave for each action of a kind, by agent and platform."""
    calls = (call for call in run.calls if call.action == action)
    return [(f"{owner_of(call)} on {run.platform_of(call)}", call.reply) for call in calls]


def _logged(run: Run, action: str) -> Destination:
    """The text of each logged action of a kind, by agent and platform."""
    log = listed(run.views, routes.ACTIONS, "actions")
    content: Items = [
        (f"{owner} on {row.get('platform')}", [given.get("content"), given.get("quote_content")])
        for owner, row in by_entity(log, "agent_name")
        if str(row.get("action_type")).lower() == action
        for given in [mapping(row.get("action_args"))]
    ]
    # An empty log is one loss, and not one for each kind of action.
    return Destination(_LOG, content if log or (log == [] and action == "create_post") else None)


def _stored(history: History, run: Run, key: str) -> Destination:
    """The text of each of the `posts` or `comments`, by author and platform."""
    by_id = entities_by_id(history)
    lists = {p: listed(run.views, routes.POSTS, key, platform=p) for p in run.platforms}
    if key == "comments":
        lists = {"reddit": listed(run.views, routes.COMMENTS, key)}
    content: Items = []
    for platform, written in lists.items():
        for row in written or []:
            # A quote repeats its original, and a repost may.
            text = row.get("quote_content" if row.get("original_post_id") else "content")
            content.append((f"{by_id.get(str(row.get('user_id')))} on {platform}", text))
    return Destination(f"the {key}", None if None in lists.values() else content)


def _on_platform(history: History, run: Run, platform: str) -> Iterator[Finding]:
    """The opening posts are published, and agents see their own posts and those of others."""
    scope = Scope(history, run.views, suffix=run.where, platform=platform)
    where = f"the agents' prompts on {platform}"
    calls = [call for call in run.calls if run.is_first and run.platform_of(call) == platform]
    second_turns: Items = [(call.agent, call.words) for call in calls if call.turn == 2]

    def here(at: Destination) -> Destination:
        own = at.content and [each for each in at.content if each[0].endswith(platform)]
        return at._replace(content=own)

    posts, posters = (
        here(_stored(history, run, "posts")),
        [owner for owner, _ in _openings(history)],
    )
    if len(set(posters)) < len(posters):
        posts = posts._replace(name="the posts of an agent with several")
    yield from scope.check(
        "platform",
        openings=[(f"{owner} on {platform}", text) for owner, text in _openings(history)],
        first_turns=[(call.agent, call.reply) for call in calls if call.turn == 1],
        posts=posts,
        log=here(_logged(run, "create_post")),
        second_turns=Destination(where, second_turns, run.end, partial=True),
    )
    # Which posts a feed shows is the recommender's choice.
    later = [call for call in calls if call.turn > 1]
    if len({call.agent for call in later}) > 2 and len(later) > 12:
        shown = ((call, each) for call in later for each in canaries_in(call.words, "post"))
        arrives = any(name_of(parts_of(each)[1][0]) != owner_of(call) for call, each in shown)
        yield from scope.expect("feed", "a post of another agent", where, arrives, run.end)


def _log_rows(scope: Scope, run: Run, log: list[dict[str, Any]]) -> Iterator[Finding]:
    """The log has each action without text once, and names the right agents and targets."""
    for action in sorted(canaries.SOCIAL_ACTIONS - {"create_post", "quote_post", "create_comment"}):
        sent: Items = [(owner, action) for owner, _ in _taken(run, action)]
        found: Items = [(owner, action) for owner, _ in _logged(run, action).content or []]
        yield from scope.compare(action, sent, Destination(_LOG, found), ONCE)
    by_id = entities_by_id(scope.history)
    found = [(owner, str(row.get("agent_id"))) for owner, row in by_entity(log, "agent_name")]
    sent = [(owner, key) for key, owner in by_id.items() if owner in dict(found)]
    yield from scope.compare("agent's id", sent, Destination(_LOG, found), PRIVATE)
    for platform in run.platforms:
        posts = listed(run.views, routes.POSTS, "posts", platform=platform) or []
        authors = {post.get("post_id"): by_id.get(str(post.get("user_id"))) for post in posts}
        sent, found = [], []
        for row in (each for each in log if each.get("platform") == platform):
            action = str(row.get("action_type")).lower()
            author = authors.get(canaries.REPOSTED if action == "repost" else canaries.TARGET)
            targets = {"post_author_name": author, "original_author_name": author}
            targets["target_user_name"] = by_id.get(str(canaries.TARGET))
            for field, value in mapping(row.get("action_args")).items():
                if targets.get(field):
                    sent.append((action, targets[field]))
                    found.append((action, resident(value)))
        yield from scope.compare("action's target", sent, Destination(_LOG, found))


def _log_rounds(scope: Scope, run: Run, log: list[dict[str, Any]]) -> Iterator[Finding]:
    """For an agent that acted in every round, the turn of a post is its round."""
    rounds: dict[str, float] = {}
    for row in log:
        if (logged := number(row.get("round_num"))) is not None:
            for each in canaries_in(mapping(row.get("action_args")).get("content"), "post"):
                rounds[each] = min(logged, rounds.get(each, logged))
    last = number(run.end.data(routes.RUN_STATUS).get("current_round"))
    turns = {call.agent: call.turn for call in run.calls}
    calls = [call for call in run.calls if turns[call.agent] == last]
    posts = [(p, c.turn) for c in calls for p in canaries_in(c.reply, "post") if p in rounds]
    if run.is_first and posts:
        # A log may count from zero.
        offset = 1 if rounds[posts[0][0]] == posts[0][1] - 1 else 0
        sent: Items = [(post, f"round {turn}") for post, turn in posts]
        found: Items = [(post, f"round {value + offset:g}") for post, value in rounds.items()]
        yield from scope.compare("round", sent, Destination(_LOG, found))


@contract(
    "conserved.interviews",
    "Each question reaches the agent that was asked, and its answer comes back under its name.",
    boundary="user -> runner",
    behind="run",
    causes=CAUSES,
    must_reach=("answer at the reply",),
    help=Help(
        tries="It asks one agent, several and all, each with a question of its own.",
        why="The user reads one agent's answer as another's.",
        fix="Return the answer of the agent that was asked, to that question.",
        steps=("question",),
    ),
)
@reads_whole_texts()
def interviews(history: History) -> Iterator[Finding]:
    runs = runs_of(history)
    acts = [act for act in history.acts_of(Question) if act.outcome == "done"]
    if not (runs and acts):
        yield from unreached(history, Question)
        return
    for run in runs:
        later = (each.began for each in history.acts_of(Start) if each.began > run.end.began)
        until = next(later, math.inf)
        if own := [act for act in acts if run.end.began < act.began < until]:
            yield from _interviews_of(history, run, own)


def _interviews_of(history: History, run: Run, acts: list[Act]) -> Iterator[Finding]:
    by_id, all_answers = entities_by_id(history), []
    for act in acts:
        assert isinstance(act.step, Question)
        calls, exchange = calls_during(history, act, "interview"), act.exchanges[-1]
        scope = Scope(history, act, calls, run.where)
        owners = [by_id.get(str(each)) for each in act.step.agents or by_id]
        questions = canaries_in(exchange.sent, "question") * (1 if act.step.agents else len(owners))
        asked: Items = [each for each in zip(owners, questions, strict=True) if each[0]]
        last: Items = [
            (owner_of(c), q) for c in calls for q in canaries_in(c.words, "question")[-1:]
        ]
        heard = [each for each in dict.fromkeys(asked) if each in last]
        answers = [(o, canary("answer", number_of(o), *parts_of(q)[1])) for o, q in heard]
        given = _answers_in(exchange.data, by_id)
        yield from scope.check(
            "interview",
            asked=asked,
            answers=answers,
            platform_answers=unowned(call.reply for call in calls if set(answers) & set(given)),
            last_questions=Destination("the interview prompt", last),
            reply_by_agent=Destination("the reply", given),
            reply=Destination("the reply", unowned([exchange.data])),
        )
        all_answers += answers
        platforms = [act.step.platform] if act.step.platform else run.platforms
        sent = [(owner, platform) for owner, _ in heard for platform in platforms]
        used = [
            (owner_of(c), p) for c in calls for p in run.platforms if p in c.description.lower()
        ]
        prompts = Destination("the interview prompt", used or None)
        yield from scope.compare("interview's platform", sent, prompts)
    kept = listed(run.views, routes.INTERVIEWS, "history")
    if kept is not None and run.views.began > acts[-1].began:
        past = Destination("the interview history", _answers_in(kept, by_id), run.views)
        yield from scope.compare("answer", all_answers, past, PRIVATE)


def _answers_in(content: Any, by_id: dict[str, str | None], owner: str | None = None) -> Items:
    """Each answer, under the nearest `agent_id`, or a key that ends in one, such as `reddit_3`."""
    if isinstance(content, list):
        return [found for each in content for found in _answers_in(each, by_id, owner)]
    if not isinstance(content, dict):
        return [(owner, each) for each in canaries_in(content, "answer")]
    owner = by_id.get(str(content["agent_id"])) if "agent_id" in content else owner
    found = []
    for key, value in content.items():
        keyed = re.fullmatch(r"[a-z]+_(\d+)", key)
        found += _answers_in(value, by_id, by_id.get(keyed[1]) if keyed else owner)
        if keyed and isinstance(value, dict):
            found += [(by_id.get(keyed[1]), each) for each in canaries_in(value, "answer")]
    return found


@contract(
    "conserved.report",
    "The report holds every line of every section, in order, rests on the graph and the run, and "
    "reaches the chat with its earlier turns.",
    boundary="model -> report",
    behind="report",
    causes=CAUSES,
    must_reach=("section text at the report",),
    help=Help(
        tries="Each line of each section gets a distinct word, which is looked for in the report "
        "and in the chat. The report's model searches the graph and interviews agents.",
        why="A report that was cut, or written without the run, is marked complete.",
        fix="Publish every line in order, and give the model what its tools found.",
        steps=("report", "converse"),
    ),
)
@reads_whole_texts()
def report(history: History) -> Iterator[Finding]:
    yield from unreached(history, Report)
    if not (has_canaries(history) and (script := history.scenario.script.canaries)):
        return
    text = None
    for act in (each for each in history.acts if each.outcome == "done"):
        # A request that is not forced may just return the report that exists.
        if isinstance(act.step, Report) and (text is None or calls_during(history, act, "section")):
            text = str(act.data(routes.REPORT).get("markdown_content"))
            yield from _one_report(history, act, script, text)
        elif isinstance(act.step, Converse) and text is not None:
            yield from _chat(history, act, text)


def _one_report(history: History, act: Act, script: Canaries, text: str) -> Iterator[Finding]:
    yield from _latest_answer(history, act, "outline", routes.REPORT, "the report")
    scope, calls = Scope(history, act), calls_during(history, act, "section")
    outline = rows(mapping(act.data(routes.REPORT).get("outline")).get("sections"))
    planned = range(max(min(script.sections, canaries.MOST_SECTIONS), len(outline)))
    plan = [canary("heading", 0), canary("heading", 1), *(canary("title", n) for n in planned)]
    # A stack may bring its own outline, and never ask the model for one.
    plan = plan if history.calls_at("outline") else []
    asked = [each for call in calls for each in call.words]
    yield from scope.check(
        "report",
        plan=unowned(plan),
        section_prompts=Destination("the section prompts", unowned(asked)),
        report=Destination("the report", unowned([text])),
    )
    titles = [each for each in canaries_in(plan, "title") if each in asked and each in text]
    yield from _section_text(scope, titles, calls, text, script.section_length)
    yield from _tool_results(scope, calls)
    if any(run.end.began < act.began for run in runs_of(history)):
        prompts = history.calls_at("outline", "section")
        arrives = any(canaries_in(call.words, "post", "notice") for call in prompts)
        yield from scope.expect("the agents' posts", "any post", "the report's prompts", arrives)


def _section_text(
    scope: Scope, titles: list[str], calls: list[Call], text: str, length: int
) -> Iterator[Finding]:
    """Every whole line is in the report, under its own title."""
    sent: Items = [
        (title, _letters(line))
        for title in titles
        for line in canaries.section_lines(parts_of(title)[1][0], length)
    ]
    found = Destination("the report", _lines_in(text, sent))
    yield from scope.compare("section text", sent, found, ONCE | ORDERED | PRIVATE)
    if not titles:
        # Under titles that are not its own, the model writes the first section's lines for each.
        written = set(canaries_in([call.reply for call in calls], "text"))
        sent = unowned(
            _letters(e) for e in canaries.section_lines(0) if written & {*canaries_in(e)}
        )
        found = Destination("the report", unowned(line for _, line in _lines_in(text, sent)))
        yield from scope.compare("section text", sent, found)


def _letters(text: str) -> str:
    """The words of a text without its markup, which a stack may restyle."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"&#?\w+;", " ", text)))


def _lines_in(text: str, lines: Items) -> Items:
    """Those of the lines that are in the text, in its order, each under the title before it."""
    plain = _letters(text)
    hits = [(m.start(), line) for _, line in lines for m in re.finditer(re.escape(line), plain)]
    return [("".join(canaries_in(plain[:at], "title")[-1:]), line) for at, line in sorted(hits)]


def _tool_results(scope: Scope, calls: list[Call]) -> Iterator[Finding]:
    """What a tool finds reaches the next prompt of the model that called it."""
    history, build = scope.history, done(scope.history, Build)
    for call, following in itertools.pairwise(calls):
        tool = re.search(r'<tool_call>\s*{"name": "(\w+)"', call.reply)
        if not (tool and following.prompt.startswith(call.prompt)):
            continue
        result = following.prompt[len(call.prompt) :]
        if tool[1] == canaries.INTERVIEW_TOOL:
            between = [each for each in history.calls if call.at < each.at < following.at]
            runs = [run for run in runs_of(history) if run.end.ended < call.at]
            # A stack has other code for a run on one platform.
            suffix = ", on one platform" if runs and len(runs[-1].platforms) == 1 else ""
            yield from _interview_tool(Scope(history, scope.act, between, suffix), result)
        elif build and canaries_in(build.data(routes.GRAPH), "fact"):
            what, arrives = f"result of {tool[1]}", bool(canaries_in(result, "fact"))
            yield from scope.expect(what, "a fact of the graph", "the section prompts", arrives)


def _interview_tool(scope: Scope, result: str) -> Iterator[Finding]:
    """The agents that the model chose are asked, and each answer is under its speaker's name."""
    # A closed run takes no interviews.
    if not (calls := scope.calls_at("interview")):
        return
    where = "the section prompts"
    yield from scope.check("interview tool", tool_result=Destination(where, unowned([result])))
    if scope.calls_at("agent-selection"):
        by_id = entities_by_id(scope.history)
        chosen = unowned(by_id[key] for key in map(str, canaries.CONSULTED) if key in by_id)
        asked = Destination("the interview prompt", unowned(map(owner_of, calls)))
        yield from scope.compare("chosen agent", chosen, asked)
    # A name may stand before its answer or after it, so they are paired by their order.
    speakers = {each: owner_of(call) for call in calls for each in canaries_in(call.reply, "voice")}
    spoke = unowned(speakers[each] for each in canaries_in(result) if each in speakers)
    named = Destination(where, unowned(filter(None, map(resident, result.split()))) or None)
    yield from scope.compare("interviewed agent's name", spoke, named, ORDERED)


def _chat(history: History, chat: Act, text: str) -> Iterator[Finding]:
    earlier: list[str] = []
    for turn in chat.all(routes.CHAT):
        calls = [call for call in history.calls_at("chat") if turn.at <= call.at <= turn.ended]
        question = canaries_in(turn.sent["message"])
        yield from Scope(history, chat, calls[:1]).check(
            "chat",
            message=unowned(question),
            conversation=unowned([*earlier[-_REMEMBERED_MESSAGES:], *question] if earlier else []),
            report=unowned([text[:_WHOLE_REPORT]]),
            answer=unowned(canary("answer", *parts_of(each)[1]) for each in question if calls),
            reply=Destination("the reply", unowned([turn.body])),
        )
        earlier += [*question, *canaries_in(turn.body, "answer")[-1:]]
