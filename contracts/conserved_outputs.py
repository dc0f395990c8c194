"""What agents do and say, and what the model writes, arrive whole where users read them."""

import re
from collections.abc import Iterator
from typing import Any

from contracts.support.canaries import (
    Row,
    Run,
    calls_during,
    done,
    has_canaries,
    listed,
    number_of,
    owner_of,
    posted_word,
    resident,
    residents_by_id,
    runs_of,
    unreached,
)
from contracts.support.flows import flows
from contracts.support.report_tools import tool_results
from contracts.support.trail import CAUSES, Thing, Trail, unowned
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, Unsure, contract
from mirofish_contracts.core.history import Act, Call, History
from mirofish_contracts.core.json_values import mapping, number, rows
from mirofish_contracts.core.steps import AwaitEnd, Prepare, Report
from mirofish_contracts.core.steps.canaries import Converse, Question
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary, parts_of

# MiroFish's prompt asks for at most five sections, so a stack may drop further ones.
_MOST_SECTIONS = 5


@contract(
    "conserved.actions",
    "Each action of an agent is logged once, under its name and round, and others get to see it.",
    boundary="runner -> api",
    behind="run",
    causes=CAUSES,
    must_reach=("post at the action log",),
    help=Help(
        harm="misleads",
        tries="Agents use every action that the stack offers, and the log is held against the "
        "calls to the provider.",
        why="Counts and reports describe a run that did not happen.",
        fix="Log each action once, with its agent, round and target.",
        steps=("await-end", "start"),
        clues=("log_action", "initial_posts"),
    ),
)
def actions(history: History) -> Iterator[Finding]:
    yield from unreached(history, AwaitEnd)
    for run in runs_of(history):
        log = listed(run.views, routes.ACTIONS, "actions")
        yield from _openings(history, run, log)
        yield from _deeds(history, run, log)
        if run.is_first:
            yield from _feeds(history, run)


def _doer(who: Any, platform: Any) -> str:
    return f"{who} on {platform}"


def _platform(run: Run, call: Call) -> str | None:
    return run.platforms[0] if len(run.platforms) == 1 else call.platform


def _written(history: History, run: Run, route: str, key: str, kind: str) -> list[Thing] | None:
    """The planted words of the posts or comments, each with its author."""
    by_id, found = residents_by_id(history), []
    for platform in run.platforms if route == routes.POSTS else ["reddit"]:
        asked = {"platform": platform} if route == routes.POSTS else {}
        if (written := listed(run.views, route, key, **asked)) is None:
            return None
        for row in written:
            # A quote repeats its original, and a repost may.
            own = row.get("quote_content") if row.get("original_post_id") else row.get("content")
            author = _doer(by_id.get(str(row.get("user_id"))), platform)
            found += [(author, each) for each in canaries_in(own, kind)]
    return list(found)


def _logged(log: list[Row] | None, action: str, kind: str) -> list[Thing] | None:
    if log is None:
        return None
    return [
        (_doer(resident(row.get("agent_name")), row.get("platform")), each)
        for row in log
        if str(row.get("action_type")).lower() == action
        for key, value in mapping(row.get("action_args")).items()
        if key in ("content", "quote_content")
        for each in canaries_in(value, kind)
    ]


def _openings(history: History, run: Run, log: list[Row] | None) -> Iterator[Finding]:
    prepare, by_id = history.act(Prepare), residents_by_id(history)
    events = mapping(prepare.data(routes.CONFIG).get("event_config")) if prepare else {}
    for platform in run.platforms:
        due = [
            (_doer(by_id.get(str(post.get("poster_agent_id"))), platform), each)
            for post in rows(events.get("initial_posts"))
            for each in canaries_in(post.get("content"))
        ]
        for station, found in (
            ("the posts", _written(history, run, routes.POSTS, "posts", "opening")),
            ("the action log", _logged(log, "create_post", "opening")),
        ):
            here = found and [each for each in found if str(each[0]).endswith(platform)]
            trail = Trail(history, f"opening post on {platform}", due, run.where)
            yield from trail.at(station, here, run.views, once=True, private=True)


def _deeds(history: History, run: Run, log: list[Row] | None) -> Iterator[Finding]:
    told = [(_doer(owner_of(call), _platform(run, call)), call) for call in run.calls]
    if any(_platform(run, call) is None for call in run.calls):
        yield Unsure(
            "an agent's description names no platform. Keep OASIS's own, or list this "
            "contract under [disabled]"
        )
        return
    stores = {
        "create_post": ("post", routes.POSTS, "posts"),
        "quote_post": ("quote", routes.POSTS, "posts"),
        "create_comment": ("comment", routes.COMMENTS, "comments"),
    }
    # A log that is empty is one loss, and not one for each kind of action.
    kinds = sorted({str(call.action) for call in run.calls} & canaries.SOCIAL_ACTIONS)
    for action in kinds:
        is_judged = bool(log) or action == "create_post"
        if action in stores:
            name, route, key = stores[action]
            due = [(who, posted_word(call)) for who, call in told if call.action == action]
            trail = Trail(history, name, due, run.where)
            stored = _written(history, run, route, key, "post")
            yield from trail.branch().at(f"the {key}", stored, run.views, once=True, private=True)
            logged = _logged(log, action, "post") if is_judged else None
            yield from trail.at("the action log", logged, run.views, once=True, private=True)
        elif is_judged:
            due = [(who, action) for who, call in told if call.action == action]
            found = [
                (_doer(resident(row.get("agent_name")), row.get("platform")), action)
                for row in log or []
                if str(row.get("action_type")).lower() == action
            ]
            yield from Trail(history, action, due, run.where).at(
                "the action log", found, run.views, once=True
            )
    yield from _labels(history, run, log or [])


def _labels(history: History, run: Run, log: list[Row]) -> Iterator[Finding]:
    """The log's ids, rounds and targets."""
    by_id = residents_by_id(history)
    named = [(resident(row.get("agent_name")), str(row.get("agent_id"))) for row in log]
    due = [(owner, key) for key, owner in by_id.items() if owner in dict(named)]
    trail = Trail(history, "agent's id", due, run.where)
    yield from trail.at("the action log", named, run.views, private=True)

    rounds: dict[str, float] = {}
    for row in log:
        if (round_number := number(row.get("round_num"))) is not None:
            for each in canaries_in(mapping(row.get("action_args")).get("content"), "post"):
                rounds[each] = min(round_number, rounds.get(each, round_number))
    claimed = number(run.end.data(routes.RUN_STATUS).get("current_round"))
    turns = {call.agent: call.turn for call in run.calls}
    # The turns of an agent that acted in every round are the rounds. A log may count from zero.
    steady = [c for c in run.calls if turns[c.agent] == claimed and posted_word(c) in rounds]
    if run.is_first and steady:
        base = int(rounds[posted_word(steady[0])] == steady[0].turn - 1)
        due = [(posted_word(call), f"round {call.turn}") for call in steady]
        found = [(each, f"round {value + base:g}") for each, value in rounds.items()]
        yield from Trail(history, "round", due, run.where).at("the action log", found, run.views)

    for platform in run.platforms:
        posts = listed(run.views, routes.POSTS, "posts", platform=platform) or []
        authors = {each.get("post_id"): by_id.get(str(each.get("user_id"))) for each in posts}
        aimed: list[Thing] = []
        said: list[Thing] = []
        for row in log:
            action = str(row.get("action_type")).lower()
            writer = authors.get(canaries.REPOSTED if action == "repost" else canaries.TARGET)
            targets = {"post_author_name": writer, "original_author_name": writer}
            targets["target_user_name"] = by_id.get(str(canaries.TARGET))
            for field, value in mapping(row.get("action_args")).items():
                if targets.get(field) and row.get("platform") == platform:
                    aimed.append((action, targets[field]))
                    said.append((action, resident(value)))
        trail = Trail(history, "action's target", aimed, run.where)
        yield from trail.at("the action log", said, run.views)


def _feeds(history: History, run: Run) -> Iterator[Finding]:
    for platform in run.platforms:
        calls = [call for call in run.calls if _platform(run, call) == platform]
        later = [call for call in calls if call.turn > 1]
        # Which posts a feed shows is the recommender's choice.
        seen = [
            "a post of another agent"
            for call in later
            for each in canaries_in(call.words, "post")
            if f"resident {parts_of(each)[1][0]}" != owner_of(call)
        ]
        if len({call.agent for call in later}) > 2:
            trail = Trail(history, "feed", unowned(["a post of another agent"]), run.where)
            yield from trail.at(f"the agents' prompts on {platform}", unowned(seen), run.end)
        first = [(c.agent, posted_word(c)) for c in calls if c.turn == 1 and posted_word(c)]
        second = [call for call in calls if call.turn == 2]
        trail = Trail(history, "own last post", first, run.where).branch(c.agent for c in second)
        remembered = [(call.agent, each) for call in second for each in call.words]
        yield from trail.at(f"the agents' prompts on {platform}", remembered, run.end)


@contract(
    "conserved.interviews",
    "Each question reaches the agent that was asked, and its answer comes back under its name.",
    boundary="user -> runner",
    behind="run",
    causes=CAUSES,
    must_reach=("answer at the reply",),
    help=Help(
        harm="misleads",
        tries="It asks one agent, several and all, each with a question of its own.",
        why="The wrong person speaks.",
        fix="Return the answer of the agent that was asked, to that question.",
        steps=("question",),
        clues=("interview",),
    ),
)
@reads_whole_texts()
def interviews(history: History) -> Iterator[Finding]:
    runs = runs_of(history)
    acts = [act for act in history.acts_of(Question) if act.outcome == "done"]
    if not (runs and acts):
        yield from unreached(history, Question)
        return
    run, by_id, given = runs[0], residents_by_id(history), []
    for act in acts:
        assert isinstance(act.step, Question)
        answer = act.exchanges[-1]
        questions = canaries_in(answer.sent, "question")
        whom = [by_id.get(str(each)) for each in act.step.agents] or list(by_id.values())
        asked = list(zip(whom, questions * (1 if act.step.agents else len(whom)), strict=True))
        calls = calls_during(history, act, "interview")
        heard = [(owner_of(call), *canaries_in(call.words, "question")[-1:]) for call in calls]
        trail = Trail(history, "question", [each for each in asked if each[0]], run.where)
        yield from trail.at(
            "the interview prompt", [(e[0], e[-1]) for e in heard], act, private=True
        )
        due = [(o, canary("answer", number_of(o), *parts_of(str(q))[1])) for o, q in trail.things]
        answers = Trail(history, "answer", due, run.where)
        yield from answers.at("the reply", _answers(answer.data, by_id), act, private=True)
        voices = unowned(
            canaries_in([call.reply for call in calls], "voice") * bool(answers.things)
        )
        spoken = Trail(history, "each platform's answer", voices, run.where)
        yield from spoken.at("the reply", unowned(canaries_in(answer.data)), act)
        given += due
        platforms = [act.step.platform] if act.step.platform else run.platforms
        named = [(owner, each) for owner, _ in trail.things for each in platforms]
        used = [
            (owner_of(c), each)
            for c in calls
            for each in run.platforms
            if each in c.description.lower()
        ]
        trail = Trail(history, "interview's platform", named, run.where)
        yield from trail.at("the interview prompt", used or None, act)
    kept = listed(run.views, routes.INTERVIEWS, "history")
    found = None if kept is None else _answers(kept, by_id)
    trail = Trail(history, "answer", given if run.views.began > acts[-1].began else [], run.where)
    yield from trail.at("the interview history", found, run.views, private=True)


def _answers(content: Any, by_id: dict[Any, str | None], owner: str | None = None) -> list[Thing]:
    """Each under the nearest `agent_id`, or under a key that ends in one, as `reddit_3` does."""
    if isinstance(content, list):
        return [found for each in content for found in _answers(each, by_id, owner)]
    if not isinstance(content, dict):
        return [(owner, each) for each in canaries_in(content, "answer")]
    owner = by_id.get(str(content["agent_id"])) if "agent_id" in content else owner
    found = []
    for key, value in content.items():
        keyed = re.fullmatch(r"[a-z]+_(\d+)", key)
        found += _answers(value, by_id, by_id.get(keyed[1]) if keyed else owner)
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
        harm="misleads",
        tries="Each line of each section gets a word, which is looked for in the report and in "
        "the chat. The report's model searches the graph and interviews agents.",
        why="A cut report is marked complete, or is written without the run.",
        fix="Publish every line in order, and give the model what its tools found.",
        steps=("report", "converse"),
    ),
)
@reads_whole_texts()
def report(history: History) -> Iterator[Finding]:
    yield from unreached(history, Report)
    acts = [act for act in history.acts_of(Report) if act.outcome == "done"]
    if not (acts and has_canaries(history) and (plan := history.scenario.script.world)):
        return
    act, text = acts[0], str(acts[0].data(routes.REPORT).get("markdown_content"))
    outline = mapping(act.data(routes.REPORT).get("outline"))
    planned = max(min(plan.sections, _MOST_SECTIONS), len(rows(outline.get("sections"))))
    # A stack may bring its own outline, and never ask the model for one.
    is_asked = bool(history.calls_at("outline"))
    headings = unowned([canary("heading", 0), canary("heading", 1)] * is_asked)
    yield from Trail(history, "title", headings).at("the report", unowned(canaries_in(text)), act)

    calls = calls_during(history, act, "section")
    titles = Trail(
        history, "section", unowned(canary("title", n) for n in range(planned * is_asked))
    )
    yield from titles.at("the section prompts", unowned(e for c in calls for e in c.words), act)
    yield from titles.at("the report", unowned(canaries_in(text)), act, ordered=True)
    numbers = [parts_of(str(title))[1][0] for _, title in titles.things]
    due: list[Thing] = [
        (canary("title", n), _letters(line)) for n in numbers for line in canaries.section_lines(n)
    ]
    lines = Trail(history, "section text", due)
    yield from lines.at(
        "the report", _lines_in(text, due), act, once=True, ordered=True, private=True
    )
    if not titles.things:
        # Under titles that are not its own, the model writes the same lines for each.
        written = canaries_in([call.reply for call in calls], "text")
        due = [
            (None, _letters(e))
            for e in canaries.section_lines(0)
            if set(canaries_in(e)) & {*written}
        ]
        found = unowned(line for _, line in _lines_in(text, due))
        yield from Trail(history, "section text", due).at("the report", found, act)
    yield from _evidence(history, act, calls)
    if (chat := done(history, Converse)) and chat.began > act.began:
        yield from _chat(history, chat, text)
        yield from flows(history) if plan.consults else ()


def _letters(text: str) -> str:
    """Markup may be restyled."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"&#?\w+;", " ", text)))


def _lines_in(text: str, due: list[Any]) -> list[Thing]:
    """The due lines in the order in which they stand, each under the title before it."""
    plain, found = _letters(text), []
    for _, line in due:
        for each in re.finditer(re.escape(line), plain):
            found.append(
                (each.start(), "".join(canaries_in(plain[: each.start()], "title")[-1:]), line)
            )
    return [(title, line) for _, title, line in sorted(found)]


def _evidence(history: History, act: Act, calls: list[Call]) -> Iterator[Finding]:
    yield from tool_results(history, act, calls)
    if any(run.end.began < act.began for run in runs_of(history)):
        reached = canaries_in(
            [call.words for call in history.calls_at("outline", "section")], "post"
        )
        trail = Trail(history, "the agents' posts", unowned(["any post"]))
        yield from trail.at("the report's prompts", unowned(["any post"] * len(reached)), act)


def _chat(history: History, chat: Act, text: str) -> Iterator[Finding]:
    earlier: list[str] = []
    for answer in chat.all(routes.CHAT):
        calls = [call for call in history.calls_at("chat") if answer.at <= call.at <= answer.ended]
        told = unowned(calls[0].words if calls else [])
        question = canaries_in(answer.sent["message"])
        yield from Trail(history, "question", unowned(question)).at("the chat prompt", told, chat)
        trail = Trail(history, "earlier turn", unowned([*earlier, *question] if earlier else []))
        yield from trail.at("the chat prompt", told, chat, once=True, ordered=True)
        # A stack may show the chat only the start of a very long report.
        trail = Trail(history, "report", unowned(canaries_in(text[:10_000], "text")))
        yield from trail.at("the chat prompt", told, chat)
        reply = [canary("answer", *parts_of(each)[1]) for each in question]
        trail = Trail(history, "chat answer", unowned(reply if calls else []))
        yield from trail.at("the reply", unowned(canaries_in(answer.body)), chat)
        earlier += [*question, *canaries_in(answer.body, "answer")[-1:]]
