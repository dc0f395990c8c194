"""The workflow that `init` writes, and the Action's comment."""

import json
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from mirofish_contracts.tools.workflow.comment import update_comment
from mirofish_contracts.tools.workflow.install_steps import install_steps
from mirofish_contracts.tools.workflow.origin import action_in
from mirofish_contracts.tools.workflow.template import workflow

OWN_CI = """
on: push
jobs:
  lint:
    steps: [{run: pip install ruff && ruff check}]
  web:
    steps:
      - {uses: actions/setup-node@v6, with: {node-version: 20}}
      - run: cd web && npm ci && npm test
  api:
    strategy: {matrix: {python: [3.10, 3.12]}}
    defaults: {run: {working-directory: api}}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: {python-version: "${{ matrix.python }}"}
      - run: |
          pip install \\
            -r needs.txt
          pytest
      - run: pip install private --token ${{ secrets.TOKEN }}
"""


def steps_of(folder, **given):
    text = workflow(known=Path("known.json"), branch="trunk", **given)
    (folder / "ours.yml").write_text(text)
    if shutil.which("actionlint"):
        subprocess.run(["actionlint", folder / "ours.yml"], check=True)
    return yaml.safe_load(text)["jobs"]["gate"]["steps"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_install_steps_come_from_the_forks_own_workflow(tmp_path, encoding):
    (tmp_path / "broken.yml").write_text("{")
    (tmp_path / "ci.yaml").write_text(OWN_CI, encoding=encoding, newline="\r\n")
    steps = steps_of(tmp_path, action="us/suite@abc", install=install_steps(tmp_path))
    assert steps[1]["with"] == {"python-version": "3.10"}
    assert "venv" in steps[3]["run"]
    assert steps[4] == {"run": "pip install -r needs.txt", "working-directory": "api"}
    assert steps[5] == {"run": "cd web && npm ci"}
    assert "HEAD^1" in steps[6]["run"]
    assert steps[7]["with"]["key"].endswith("${{ steps.base.outputs.commit }}")
    assert steps[8]["uses"] == "us/suite@abc"


@pytest.mark.parametrize(
    ("action", "install", "advice"),
    [("a/b@c", [], "--install"), (None, [{"run": "make"}], "--action")],
)
def test_an_incomplete_workflow_fails_at_once_and_says_why(tmp_path, action, install, advice):
    steps = steps_of(tmp_path, action=action, install=install)
    done = subprocess.run(["sh", "-c", steps[1]["run"]], capture_output=True, text=True)
    assert (done.returncode, advice in done.stdout, "OWNER" in str(steps[2:])) == (1, True, False)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://token@github.com/us/suite.git", "us/suite@abc"),
        ("ssh://git@github.com/us/suite", "us/suite@abc"),
        ("https://github.com/us/suite/archive/refs/tags/v1.2.zip", "us/suite@v1.2"),
        ("https://example.com/us/suite.git", None),
    ],
)
def test_the_action_is_where_the_suite_came_from(url, expected):
    assert action_in(json.dumps({"url": url, "vcs_info": {"commit_id": "abc"}})) == expected


def test_a_clone_gives_its_remote(tmp_path):
    commit = ("-c", "user.name=T", "-c", "user.email=", "commit", "--allow-empty", "-m", "a")
    for words in (("init",), commit, ("remote", "add", "origin", "git@github.com:us/suite.git")):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=tmp_path, text=True).strip()
    assert action_in(json.dumps({"url": tmp_path.as_uri()})) == f"us/suite@{head}"


def test_one_comment_is_kept_up_to_date(monkeypatch):
    monkeypatch.setenv("GITHUB_REPOSITORY", "us/fork")
    forged = {"id": 0, "user": {"type": "User"}, "body": "<!-- mirofish-contracts: gate -->\n"}
    comments = [forged]

    def github(request):
        route, page = f"{request.method} {request.url.path}", int(request.url.params.get("page", 0))
        if route == "GET /repos/us/fork/issues/7/comments":
            following = f'<{request.url.copy_set_param("page", page + 1)}>; rel="next"'
            links = {"link": following} if comments[page + 1 :] else {}
            return httpx.Response(200, json=[comments[page]], headers=links)
        if route == "POST /repos/us/fork/issues/7/comments":
            comments.append({"id": 1, "user": {"type": "Bot"}} | json.loads(request.content))
        elif route == "PATCH /repos/us/fork/issues/comments/1":
            comments[1] |= json.loads(request.content)
        else:
            return httpx.Response(403, json={})
        return httpx.Response(200, json={})

    client = httpx.Client(base_url="http://127.0.0.1", transport=httpx.MockTransport(github))
    for text in ("red", "green"):
        update_comment(client, 7, "gate", text)
    assert [each["body"].partition("\n")[2] for each in comments] == ["", "green"]
