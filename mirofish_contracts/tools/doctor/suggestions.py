"""Suggests the settings that a stack seems to lack, from its happy path and its source."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from mirofish_contracts.core.history import History
from mirofish_contracts.core.markers import markers_in
from mirofish_contracts.core.script import UNRECOGNISED
from mirofish_contracts.stack.source import Source

_FIELD = re.compile(r"""["']([a-z_][a-z0-9_]{2,})["']\s*:\s*(.)""")
_VALUES: dict[str, object] = {"[": [], "{": {}, '"': "none", "'": "none", "t": True, "f": False}
_MAX_FIELDS = 12
_TOKEN = r"\w*(TOKEN|API_KEY|(ACCESS|AUTH|APP|ADMIN)_(KEY|SECRET|PASSWORD))S?"
# These are sent to other services, count tokens, or sign a login's.
_OF_A_SERVICE = re.compile(
    "LLM|OPENAI|ANTHROPIC|GEMINI|ZEP|NEO4J|EMBED|HF_|GITHUB|WEBHOOK|JWT|(MAX|MIN)_.*TOKEN"
)
_HEADER_LOOKUP = re.compile(
    r"""headers(?:\.get\(|\[)\s*["'](authorization|x-[\w-]*(?:key|token|secret|password))["']""",
    re.IGNORECASE,
)


class Suggestion(NamedTuple):
    why: str
    toml: str
    is_complete: bool = False
    """Whether it can be used as it stands."""


def stage_rules(histories: list[History]) -> Iterator[Suggestion]:
    """Suggests a rule for each kind of unrecognised call, with the prompt's JSON fields."""
    rules: list[list[str]] = []
    for call in (call for history in histories for call in history.calls_at(UNRECOGNISED)):
        if any(all(word in call.prompt for word in rule) for rule in rules):
            continue
        fields = dict(_FIELD.findall(call.prompt)[-_MAX_FIELDS:])
        lines = [each.strip()[:60] for each in call.prompt.splitlines() if not markers_in(each)]
        # Keys survive a translation of the prompt.
        if not (words := [*fields][:3] or [each for each in lines if each][:1]):
            continue
        rules.append(words)
        values = (f"{name} = {json.dumps(_VALUES.get(first, 1))}" for name, first in fields.items())
        reply = f"{{ {', '.join(values)} }}" if fields else '"Understood."'
        name = re.sub(r"\W+|_", "-", words[0].lower())[:24].strip("-")
        yield Suggestion(
            "No stage rule recognised a call. This rule answers it. Give it a reply that the "
            "stack can use:",
            f'[[stages]]\nname = "own-{name}"\n'
            f"contains = {json.dumps(words, ensure_ascii=False)}\nreply = {reply}",
            is_complete=True,
        )


def login(histories: list[History], source: Source | None) -> Iterator[Suggestion]:
    """Suggests a login or a token, if the stack refused the first request as unauthorised."""
    statuses = [each.status for history in histories for each in history.exchanges()]
    if not {401, 403} & {*statuses[:1]}:
        return
    path = source and source.find(r"""(?<=["'])[\w/]*/(login|sign-?in)(?=["'])""")
    header, variable = _token_guard(source, or_guess=not path) if source else ("", "")
    if variable or not path:
        yield _token(header or "Authorization", variable)
    if not (source and path):
        return
    if not path.startswith("/api/"):
        path = (source.find(r"""(?<=["'])/api/auth(?=["'])""") or "") + path
    user = next(iter(source.variables(r"\w*ADMIN\w*_(EMAIL|USER|USERNAME)")), "")
    secret = next(iter(source.variables(r"\w*ADMIN\w*_PASSWORD")), "")
    field = "email" if "EMAIL" in user else "username"
    name, password = "tester@example.com", "a-test-password"
    toml = f'[login]\npath = "{path}"\nbody = {{ {field} = "{name}", password = "{password}" }}'
    if user and secret:
        toml = f'[launch]\nenv = {{ {user} = "{name}", {secret} = "{password}" }}\n\n{toml}'
    why = "The stack needs a login. Check the path and the fields against its login route:"
    yield Suggestion(why, toml, is_complete=bool(user and secret and not variable))


def _token_guard(source: Source, *, or_guess: bool) -> tuple[str, str]:
    """Returns a header that the source checks, and the token's variable that is nearest to it.

    With `or_guess`, the variable may also be one that only other files name. Either may be "".
    """
    variables = [each for each in source.variables(_TOKEN) if not _OF_A_SERVICE.search(each)]
    lookups = [(text, each) for text in source.texts() for each in _HEADER_LOOKUP.finditer(text)]
    distances = [
        (abs(mention.start() - lookup.start()), lookup[1], name)
        for text, lookup in lookups
        for name in variables
        for mention in re.finditer(rf"\b{name}\b", text)
    ]
    if distances:
        return min(distances)[1:]
    likeliest = min(variables, key=lambda name: not re.search("AUTH|^API_", name), default="")
    return lookups[0][1][1] if lookups else "", likeliest if or_guess else ""


def _token(header: str, variable: str) -> Suggestion:
    token = "a-test-token-of-thirty-two-characters"
    scheme = "Bearer " if header.lower() == "authorization" else ""
    toml = f'[headers]\n{header} = "{scheme}{token}"'
    if not variable:
        return Suggestion("The stack needs a token. Send the one that it was given:", toml)
    why = f"The stack needs a token, which it reads from {variable}. Set it, and send the same:"
    return Suggestion(why, f'[launch.env]\n{variable} = "{token}"\n\n{toml}', is_complete=True)


def variables(log: str, source: Source | None) -> Iterator[Suggestion]:
    """Suggests the variables that have no default, and that the log of a failed start names."""
    defaults = source.variables(".*") if source else {}
    unset = [name for name, default in defaults.items() if not default]
    if named := [name for name in unset if re.search(rf"\b{name}\b", log)]:
        yield Suggestion(
            "Its log names variables that it reads. Give them values:",
            "\n".join(["[launch.env]", *(f'{name} = "a-test-value"' for name in named)]),
        )
