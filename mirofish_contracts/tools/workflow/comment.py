"""Keeps one comment on a pull request up to date. The Action runs it with the summary's path."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx


def update_comment(github: httpx.Client, pull_request: int, name: str, text: str) -> None:
    """Edits the comment that an earlier run of the job with that name wrote, or else adds one."""
    mark = f"<!-- mirofish-contracts: {name} -->\n"
    comments = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues/{pull_request}/comments"
    # A workflow's own token is a bot's, and may not ask who it is.
    me = github.get("/user").json().get("login")
    for each in _pages(github, comments):
        author = each.get("user") or {}
        is_ours = author.get("login") == me if me else author.get("type") == "Bot"
        if is_ours and each.get("body", "").startswith(mark):
            address = f"{comments.rsplit('/', 2)[0]}/comments/{each['id']}"
            github.patch(address, json={"body": mark + text}).raise_for_status()
            return
    github.post(comments, json={"body": mark + text}).raise_for_status()


def _pages(github: httpx.Client, address: str) -> Iterator[dict[str, Any]]:
    following: str | None = f"{address}?per_page=100"
    while following:
        answer = github.get(following).raise_for_status()
        yield from answer.json()
        following = answer.links.get("next", {}).get("url")


def main(summary: Path) -> None:
    env = os.environ
    event = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes())
    run = (
        f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
    )
    text = f"{summary.read_text(encoding='utf-8')}\n[The whole report]({run})\n"
    headers = {"Authorization": f"Bearer {env['INPUT_TOKEN']}"}
    try:
        with httpx.Client(base_url=env["GITHUB_API_URL"], headers=headers, timeout=30) as github:
            update_comment(
                github, event["pull_request"]["number"], env["INPUT_ARTIFACT_NAME"], text
            )
    except (httpx.HTTPError, ValueError) as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else ""
        print(
            f"No comment was written ({status or type(error).__name__}). That needs the permission "
            "`pull-requests: write`, which a pull request from a fork does not get."
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
