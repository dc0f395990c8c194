"""What the agents do reaches the posts, the comments and the action log."""

from collections.abc import Iterator
from typing import Any

from contracts.support.canaries import (
    Run,
    by_entity,
    configured_openings,
    entities_by_id,
    listed,
    name_of,
    owner_of,
    resident,
    runs_of,
    unreached,
)
from contracts.support.flow_checker import CAUSES, Destination, Items, Scope
from mirofish_contracts.core.contract import Finding, Help, Unsure, contract
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import mapping, number
from mirofish_contracts.core.steps import (
    AwaitEnd,
)
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, parts_of
from mirofish_contracts.pipeline.flows import ONCE, PRIVATE

_LOG = "the action log"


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
        [owner for owner, _ in configured_openings(history)],
    )
    if len(set(posters)) < len(posters):
        posts = posts._replace(name="the posts of an agent with several")
    yield from scope.check(
        "platform",
        openings=[(f"{owner} on {platform}", text) for owner, text in configured_openings(history)],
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
