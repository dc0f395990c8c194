"""Performs the plain requests with which an extension reaches a fork's own routes."""

import json

from mirofish_contracts.core.history import Act
from mirofish_contracts.core.steps import Get, Post
from mirofish_contracts.drivers.session import Session, performs, settle


def _filled(session: Session, text: str) -> str:
    for name, value in (session.ids | {"marker": session.marker}).items():
        text = text.replace(f"{{{name}}}", value)
    return text


@performs(Get)
def _get(session: Session, step: Get, act: Act) -> None:
    settle(act, session.read(f"GET {step.path}", path=_filled(session, step.path)))


@performs(Post)
def _post(session: Session, step: Post, act: Act) -> None:
    body = json.loads(_filled(session, json.dumps(step.body)))
    settle(act, session.call(f"POST {step.path}", path=_filled(session, step.path), json=body))
