"""The settings that a stack seems to lack, from how its happy path went and from its source."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from mirofish_contracts.core.history import History
from mirofish_contracts.core.markers import markers_in
from mirofish_contracts.llm.stages import UNRECOGNISED
from mirofish_contracts.stack.source import Source

_FIELD = re.compile(r"""["']([a-z_][a-z0-9_]{2,})["']\s*:\s*(.)""")
_VALUES: dict[str, object] = {"[": [], "{": {}, '"': "none", "'": "none", "t": True, "f": False}
_MOST_FIELDS = 12


class Proposal(NamedTuple):
    why: str
    toml: str
    is_complete: bool = False
    """Whether it can be used as it stands."""


def stage_rules(histories: list[History]) -> Iterator[Proposal]:
    """A rule for each kind of call that no stage takes. Its reply has the prompt's JSON fields."""
    signs: list[list[str]] = []
    for call in (call for history in histories for call in history.calls_at(UNRECOGNISED)):
        if any(all(sign in call.prompt for sign in own) for own in signs):
            continue
        fields = dict(_FIELD.findall(call.prompt)[-_MOST_FIELDS:])
        lines = [each.strip()[:60] for each in call.prompt.splitlines() if not markers_in(each)]
        # Keys survive a translation of the prompt.
        if not (own := [*fields][:3] or [each for each in lines if each][:1]):
            continue
        signs.append(own)
        values = (f"{name} = {json.dumps(_VALUES.get(first, 1))}" for name, first in fields.items())
        reply = f"{{ {', '.join(values)} }}" if fields else '"Understood."'
        name = re.sub(r"\W+|_", "-", own[0].lower())[:24].strip("-")
        yield Proposal(
            "No stage rule recognised a call. This rule answers it. Give it a reply that the "
            "stack can use:",
            f'[[stages]]\nname = "own-{name}"\n'
            f"contains = {json.dumps(own, ensure_ascii=False)}\nreply = {reply}",
            is_complete=True,
        )


def way_in(histories: list[History], source: Source | None) -> Iterator[Proposal]:
    """For a stack that turns the first request away."""
    statuses = [each.status for history in histories for each in history.exchanges()]
    if not {401, 403} & {*statuses[:1]}:
        return
    login = source and source.find(r"""(?<=["'])[\w/]*/(login|sign-?in)(?=["'])""")
    if source and login:
        prefix = source.find(r"""(?<=["'])/api/auth(?=["'])""") or ""
        user = [*source.variables(r"\w*ADMIN\w*_(EMAIL|USER|USERNAME)")][:1]
        secret = [*source.variables(r"\w*ADMIN\w*_PASSWORD")][:1]
        field = "email" if "EMAIL" in str(user) else "username"
        name, password = "tester@example.com", "a-test-password"
        given = zip((*user, *secret), (name, password), strict=False)
        env = ", ".join(f'{variable} = "{value}"' for variable, value in given)
        is_complete = bool(user and secret)
        yield Proposal(
            "The stack wants a user. Check the path and the fields against its login route:",
            f"[launch]\nenv = {{ {env} }}\n\n"
            * is_complete
            + f'[login]\npath = "{login if login.startswith("/api/") else prefix + login}"\n'
            f'body = {{ {field} = "{name}", password = "{password}" }}',
            is_complete,
        )
    else:
        yield Proposal(
            "The stack wants a token. Give it one with launch.env, and send the same:",
            '[headers]\nAuthorization = "Bearer a-test-token"',
        )


def variables(log: str, source: Source | None) -> Iterator[Proposal]:
    """Those that the stack reads with no default, and names as it fails to start."""
    unset = [
        name for name, default in (source.variables(".*") if source else {}).items() if not default
    ]
    if named := [name for name in unset if re.search(rf"\b{name}\b", log)]:
        yield Proposal(
            "Its log names variables that it reads. Give them values:",
            "\n".join(["[launch.env]", *(f'{name} = "a-test-value"' for name in named)]),
        )
