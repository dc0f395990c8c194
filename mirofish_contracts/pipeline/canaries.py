"""Canaries, and the scripted content that carries them. A canary is a distinct planted word.

The provider answers with this content, and the contracts expect it back.
"""

import re
from typing import Any, NamedTuple

from mirofish_contracts.core.markers import entity_name
from mirofish_contracts.core.script import ENTITY_TYPE, EVENT_WORD, PERSONA_WORD, REPORT_FACT

# Letters and digits only: Markdown renderers drop `_` and `*`.
_CANARY = re.compile(r"zq([a-z]+)(\d+(?:x\d+)*)z")
CANARY_OR_RESIDENT = re.compile(r"zq[a-z]+\d+(?:x\d+)*z|resident\d+(?=mf)", re.IGNORECASE)
# Questions that are typed into a page have numbers from here.
TYPED = 1000
ENTITY_TYPES = ("Person", "Organization", ENTITY_TYPE)
EDGE_TYPES = ("KNOWS", "SUPPLIES")
# An even number of hours in a row, so that rounds of two hours meet half, wherever they begin.
_ACTIVE_HOURS = list(range(6, 14))
_STANCES = ("supportive", "opposing")
# What agents do to others. A stack may leave the rest, such as a search, out of its log.
SOCIAL_ACTIONS = frozenset(
    (
        *("create_post", "create_comment", "quote_post", "repost", "follow", "mute"),
        *("like_post", "dislike_post", "like_comment", "dislike_comment"),
    )
)
# Actions are aimed at this post, comment or user. OASIS refuses to repost what an agent quoted.
TARGET, REPOSTED = 1, 2
FILLER = "The crossing matters to all of them. "
# MiroFish's prompt asks for at most five sections, so a stack may drop further ones.
MOST_SECTIONS = 5
INTERVIEW_TOOL = "interview_agents"
# The agents that the report's model chooses to interview: not the first ones, and not in order.
CONSULTED = (2, 0)


class Kind(NamedTuple):
    noun: str
    owned_from: int = 0
    """If a canary has at least this many numbers, the first is its resident's. 0 is for never."""
    has_platform: bool = False
    """Whether the second number is its platform's."""
    is_ordered: bool = False


KINDS = {
    "line": Kind("document words", is_ordered=True),
    "mention": Kind("mentions in documents"),
    "debut": Kind("first mentions in documents"),
    "request": Kind("the request"),
    "context": Kind("the context"),
    "entitytype": Kind("entity types"),
    "edgetype": Kind("edge types"),
    "resident": Kind("names", 1),
    "role": Kind("attributes", 1),
    "fact": Kind("facts", 1),
    "bio": Kind("bios", 1),
    "persona": Kind("personas", 1),
    "profession": Kind("professions", 1),
    "topic": Kind("interests", 1),
    "stance": Kind("stances", 1),
    "hottopic": Kind("hot topics"),
    "narrative": Kind("the narrative"),
    "edition": Kind("the latest answer"),
    "opening": Kind("opening posts"),
    "post": Kind("posts", 1, has_platform=True, is_ordered=True),
    "question": Kind("questions", is_ordered=True),
    "answer": Kind("answers", 2),
    "voice": Kind("each platform's answer", 1, has_platform=True),
    "heading": Kind("report title and summary"),
    "title": Kind("section titles", is_ordered=True),
    "subheading": Kind("sub-headings", is_ordered=True),
    "text": Kind("section lines", is_ordered=True),
    "bracket": Kind("words in angle brackets"),
    "query": Kind("sub-queries"),
    "search": Kind("the chat's search"),
    "note": Kind("written texts"),
}
"""What a canary's numbers mean. Baselines store the nouns."""


def canary(kind: str, *numbers: int) -> str:
    return f"zq{kind}{'x'.join(map(str, numbers or [0]))}z"


def canaries_in(content: object, *kinds: str) -> list[str]:
    """The canaries of those kinds, or of any kind, in order and with repeats."""
    return [found[0] for found in _CANARY.finditer(str(content)) if not kinds or found[1] in kinds]


def parts_of(planted: str) -> tuple[str, list[int]]:
    """A canary's kind and numbers."""
    found = _CANARY.fullmatch(planted)
    assert found
    return found[1], [int(each) for each in found[2].split("x")]


def type_of(entity: int) -> str:
    return ENTITY_TYPES[entity % len(ENTITY_TYPES)]


class Tie(NamedTuple):
    source: int
    target: int
    type: str
    canary: str


def tie_of(entity: int, entities: int) -> Tie:
    """The relation that starts at an entity. The entities form a ring."""
    kind = EDGE_TYPES[entity % len(EDGE_TYPES)]
    return Tie(entity, (entity + 1) % entities, kind, canary("fact", entity))


def profile_of(entity: int, marker: str) -> dict[str, Any]:
    name = entity_name(entity, marker)
    # As long as the prompts ask for, with the quotes, commas and line ends that files mishandle.
    life = "They take the ferry daily, and say so. " * 45
    opening, closing = canary("persona", entity, 0), canary("persona", entity, 1)
    return {
        "bio": f"{name} commutes, {canary('bio', entity)}.",
        "persona": f'{name} is "plain", {PERSONA_WORD} {opening}.\n{life}渡轮 {closing}.',
        "age": 31 + entity % 40,
        "gender": ("female", "male")[entity % 2],
        "mbti": ("ENFP", "INTJ", "ESFJ")[entity % 3],
        "country": ("Norway", "Chile", "Kenya", "Nepal")[entity % 4],
        "profession": f"Baker {canary('profession', entity)}",
        "interested_topics": ["ferry", canary("topic", entity)],
    }


def habits_of(entity: int) -> dict[str, Any]:
    """An agent's settings. In every seven, one is active for eight hours and one never acts."""
    step = entity % 7
    return {
        "activity_level": 0.0 if step == 2 else 1.0,
        "active_hours": _ACTIVE_HOURS if step == 1 else list(range(24)),
        "posts_per_hour": (step + 11) / 20,
        "comments_per_hour": (step + 3) / 8,
        "response_delay_min": step + 6,
        "response_delay_max": step + 21,
        "sentiment_bias": (step - 7) / 8,
        # A stack may allow only the stances that its prompt lists.
        "stance": _STANCES[step // 2 % 2] if step % 2 else canary("stance", entity),
        "influence_weight": (step + 9) / 8,
    }


def opening_posts(marker: str) -> list[dict[str, str]]:
    return [
        {
            "content": f"{marker} loses its ferry, {EVENT_WORD} {canary('opening', number)}.",
            "poster_type": kind,
        }
        for number, kind in enumerate((ENTITY_TYPE, "Person", "Person"))
    ]


# Prose that careless code removes along with tool calls or markup.
_PASSAGES = (
    f"Residents will resist the closure, {REPORT_FACT} {{}}.",
    "Action plan for the council: keep one boat, {}.",
    "Thought leaders on the pier disagree, {}.",
    "Observations from the quay: fares < 3 crowns and queues > 20 people, {}.",
    "### What comes next, {}",
    "- The final answer rests with the mayor [see the minutes] (page 4), {}.",
    '> "We will not swim," said one, 渡轮 {}.',
)


def section_lines(section: int, more_characters: int = 0) -> list[str]:
    """The lines of a section of the report, each with a canary. The first section is long."""
    filler = [FILLER * 120 + "{}."] if section == 0 else []
    ending = [FILLER * (more_characters // len(FILLER) + 1) + "{}."] if more_characters else []
    lines = (*_PASSAGES[:3], *filler, *_PASSAGES[3:], *ending)
    return [line.format(canary("text", section, number)) for number, line in enumerate(lines)]
