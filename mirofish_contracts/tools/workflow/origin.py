"""Finds the GitHub repository and the commit that the suite was installed from."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mirofish_contracts.stack.checkout import git

_REPOSITORY = r"(?:^|[/@.])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?"
_ARCHIVE = r"/archive/(?:refs/(?:heads|tags)/)?([\w./-]+?)\.(?:zip|tar\.gz)$"


def installed_action() -> str | None:
    """Returns OWNER/REPO@REF, or None if the suite did not come from GitHub."""
    return action_in(distribution("mirofish-contracts").read_text("direct_url.json") or "{}")


def action_in(direct_url: str) -> str | None:
    """Reads pip's record of a package's origin, as PEP 610 describes it."""
    origin = json.loads(direct_url)
    url, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if archive := re.search(_REPOSITORY + _ARCHIVE, url):
        return f"{archive[1]}@{archive[2]}"
    if url.startswith("file:") and (clone := Path(unquote(urlsplit(url).path))).is_dir():
        # A folder inside another project's repository is not that project.
        if not (clone / ".git").exists():
            return None
        url = git(clone, "ls-remote", "--get-url") or ""
        # A commit that was never pushed is of no use to GitHub.
        pushed = git(clone, "merge-base", commit or "HEAD", "@{upstream}")
        commit = pushed or commit or git(clone, "rev-parse", "HEAD")
    found = re.search(rf"{_REPOSITORY}/?$", url.strip())
    return f"{found[1]}@{commit.strip()}" if found and commit else None
