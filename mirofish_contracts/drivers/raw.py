"""Performs the plain requests with which an extension reaches a fork's own routes."""

import json

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.steps import Get, Post
from mirofish_contracts.drivers.errors import require
from mirofish_contracts.drivers.session import Session, performs


def _with_ids(session: Session, text: str) -> str:
    for name, value in (session.ids | {"marker": session.marker}).items():
        text = text.replace(f"{{{name}}}", value)
    return text


@performs(Get)
def _get(session: Session, step: Get, _: Act) -> None:
    require(session.read(f"GET {step.path}", path=_with_ids(session, step.path)))


@performs(Post)
def _post(session: Session, step: Post, _: Act) -> None:
    body = json.loads(_with_ids(session, json.dumps(step.body)))
    require(session.call(f"POST {step.path}", path=_with_ids(session, step.path), json=body))
