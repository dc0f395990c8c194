"""A world in which each thing has a planted word of its own, so that it can be followed.

The provider answers from here, and the contracts read from here what must come out.
"""

import re
from typing import Any, NamedTuple

from mirofish_contracts.core.markers import entity_name
from mirofish_contracts.core.script import ENTITY_TYPE, EVENT_WORD, PERSONA_WORD, REPORT_FACT

# Letters and digits only: renderers eat `_` and `*`.
_WORD = re.compile(r"zq([a-z]+)(\d+(?:x\d+)*)z")
ENTITY_TYPES = ("Person", "Organization", ENTITY_TYPE)
EDGE_TYPES = ("KNOWS", "SUPPLIES")
# An even number of hours in a row, so that rounds of two hours meet half, wherever they begin.
WAKING_HOURS = list(range(6, 14))
STANCES = ("supportive", "opposing")
# What agents do to others. A stack may leave the rest, such as a search, out of its log.
SOCIAL_ACTIONS = frozenset(
    (
        *("create_post", "create_comment", "quote_post", "repost", "follow", "mute"),
        *("like_post", "dislike_post", "like_comment", "dislike_comment"),
    )
)
# Actions are aimed at this post, comment or user. OASIS refuses to repost what an agent quoted.
TARGET, REPOSTED = 1, 2
INTERVIEW_TOOL = "interview_agents"
# Whom the report's model chooses to interview: neither the first agents nor in their order.
CONSULTED = (2, 0)


def canary(kind: str, *numbers: int) -> str:
    return f"zq{kind}{'x'.join(map(str, numbers or [0]))}z"


def canaries_in(content: object, *kinds: str) -> list[str]:
    """In their order, and as often as they stand there."""
    return [found[0] for found in _WORD.finditer(str(content)) if not kinds or found[1] in kinds]


def parts_of(planted: str) -> tuple[str, list[int]]:
    """A word's kind and numbers."""
    found = _WORD.fullmatch(planted)
    assert found
    return found[1], [int(each) for each in found[2].split("x")]


def type_of(resident: int) -> str:
    return ENTITY_TYPES[resident % len(ENTITY_TYPES)]


class Tie(NamedTuple):
    source: int
    target: int
    type: str
    canary: str


def tie_of(resident: int, residents: int) -> Tie:
    """The residents form a ring."""
    kind = EDGE_TYPES[resident % len(EDGE_TYPES)]
    return Tie(resident, (resident + 1) % residents, kind, canary("fact", resident))


def profile_of(resident: int, marker: str) -> dict[str, Any]:
    name = entity_name(resident, marker)
    # As long as the prompts ask for, with the quotes, commas and line ends that files mishandle.
    life = "They take the ferry daily, and say so. " * 45
    opening, closing = canary("persona", resident, 0), canary("persona", resident, 1)
    return {
        "bio": f"{name} commutes, {canary('bio', resident)}.",
        "persona": f'{name} is "plain", {PERSONA_WORD} {opening}.\n{life}渡轮 {closing}.',
        "age": 31 + resident % 40,
        "gender": ("female", "male")[resident % 2],
        "mbti": ("ENFP", "INTJ", "ESFJ")[resident % 3],
        "country": ("Norway", "Chile", "Kenya", "Nepal")[resident % 4],
        "profession": f"Baker {canary('profession', resident)}",
        "interested_topics": ["ferry", canary("topic", resident)],
    }


def habits_of(resident: int) -> dict[str, Any]:
    """In every seven, one sleeps for most of the day and one never acts."""
    step = resident % 7
    return {
        "activity_level": 0.0 if step == 2 else 1.0,
        "active_hours": WAKING_HOURS if step == 1 else list(range(24)),
        "posts_per_hour": (step + 11) / 20,
        "comments_per_hour": (step + 3) / 8,
        "response_delay_min": step + 6,
        "response_delay_max": step + 21,
        "sentiment_bias": (step - 7) / 8,
        # A stack may allow only the stances that its prompt lists.
        "stance": STANCES[step // 2 % 2] if step % 2 else canary("stance", resident),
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


# Prose that a careless stripper of tool protocol or of markup takes along.
_PASSAGES = (
    f"Residents will resist the closure, {REPORT_FACT} {{}}.",
    "Action plan for the council: keep one boat, {}.",
    "Thought leaders on the pier disagree, {}.",
    "Observations from the quay: fares < 3 crowns and queues > 20 people, {}.",
    "### What comes next, {}",
    "- The final answer rests with the mayor [see the minutes] (page 4), {}.",
    '> "We will not swim," said one, 渡轮 {}.',
)


def section_lines(section: int) -> list[str]:
    """The first section is long."""
    filler = ["The crossing matters to all of them. " * 120 + "{}."] * (section == 0)
    lines = (*_PASSAGES[:3], *filler, *_PASSAGES[3:])
    return [line.format(canary("text", section, number)) for number, line in enumerate(lines)]
