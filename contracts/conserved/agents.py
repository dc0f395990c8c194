"""Each entity's persona and settings reach its agent."""

from collections.abc import Iterator

from contracts.support.canaries import (
    by_entity,
    configured_openings,
    done,
    entities_by_id,
    listed,
    number_of,
    owner_of,
    type_of_owner,
    unreached,
)
from contracts.support.flow_checker import (
    CAUSES,
    Destination,
    Items,
    Scope,
    comparable,
    latest_answer,
    unowned,
)
from contracts.support.truncation import reads_whole_texts
from mirofish_contracts.core.contract import Finding, Help, contract
from mirofish_contracts.core.history import History
from mirofish_contracts.core.json_values import mapping
from mirofish_contracts.core.steps import (
    AwaitEnd,
    Build,
    Prepare,
    PrepareAgain,
)
from mirofish_contracts.core.steps.canaries import ReadViews
from mirofish_contracts.pipeline import canaries, routes
from mirofish_contracts.pipeline.canaries import canaries_in, canary

_CONFIG = "the configuration"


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
        yield from latest_answer(history, act, "event-config", routes.CONFIG, _CONFIG)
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
        initial_posts=Destination(
            _CONFIG, [(type_of_owner(o), t) for o, t in configured_openings(history)]
        ),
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
