"""Follows the size of the agents' requests through a run on one platform.

A request is the agent's previous one, its last action and a new feed. A Twitter feed has a few
posts, so its size is steady. A Reddit feed has five posts with all their comments, so it grows
with what every agent has written.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mirofish_contracts.tools.estimate.memory import Memory

# OASIS's `refresh_rec_post_count` for Reddit.
_POSTS_A_FEED = 5
# 60 for a comment's fields as indented JSON, and 96 for the mean text in the MIRROR audit's runs.
_TOKENS_A_COMMENT = 156
_STEPS = 120


class Writing(NamedTuple):
    """What an agent adds to Reddit in a turn, on average."""

    comments: float
    posts: float

    def tokens_in_feed(self, turns: float, opening_posts: int) -> float:
        """The tokens of the comments in one feed, once the agents have taken `turns` in all."""
        posts = max(_POSTS_A_FEED, opening_posts + self.posts * turns)
        return self.comments * turns * _POSTS_A_FEED / posts * _TOKENS_A_COMMENT


NO_COMMENTS = Writing(0, 0)
# Counted in the MIRROR audit's action logs: the four runs of 16 July 2026, and the wordiest run.
USUAL = Writing(comments=0.5, posts=0.03)
WORDY = Writing(comments=1, posts=0.01)


@dataclass
class Usage:
    turns: float = 0
    """The turns that fit the window."""
    tokens: float = 0
    """The input tokens of one call in each of those turns."""
    repeated: float = 0
    """Those of the tokens that the same agent's previous request began with."""
    overflow_turn: float = math.inf
    """The busiest agent's first turn that does not fit."""


def usage_of(
    turns: Sequence[float], memory: Memory, window: int, writing: Writing, opening_posts: int
) -> Usage:
    """Plays each agent's `turns` in steps, with every agent at an even pace."""
    usage, agents = Usage(), Counter(filter(None, turns))
    busiest, remembered = max(agents, default=0), dict.fromkeys(agents, 0.0)
    for step in range(_STEPS):
        # Early steps are short, because a long run may fill the window near its start.
        done, share = (step / _STEPS) ** 3, ((step + 1) ** 3 - step**3) / _STEPS**3
        midway = usage.turns + share * sum(each * agents[each] for each in remembered) / 2
        comments = writing.tokens_in_feed(midway, opening_posts)
        first, growth = memory.first + comments, memory.growth + comments
        largest = memory.largest(first, growth)
        for total, earlier in list(remembered.items()):
            size, taken = first + earlier, total * share
            if largest > window:
                # An agent's last turn that fits is on average half a turn short of the window.
                room = max(0, (window - size) / growth + 0.5) if first <= window else 0
                if room < taken:
                    taken = room
                    del remembered[total]
                    if total == busiest:
                        usage.overflow_turn = round(total * done + room) + 1
            rising = min(taken, max(0, (largest - size) / growth + 1)) if growth else 0
            read = rising * (size + growth * (rising - 1) / 2)
            level = (taken - rising) * largest if taken > rising else 0
            usage.turns += agents[total] * taken
            usage.tokens += agents[total] * (read + level)
            # Once old turns are dropped, only the instructions and the tools still match.
            fixed = max(0, memory.first - memory.growth)
            repeated = read - rising * growth + (taken - rising) * fixed
            opening = min(taken, max(0, 1 - total * done)) * fixed
            usage.repeated += agents[total] * (repeated - opening)
            if total in remembered:
                remembered[total] += taken * growth
    usage.tokens = max(usage.tokens, usage.turns * memory.first)
    usage.repeated = max(0, usage.repeated)
    return usage
