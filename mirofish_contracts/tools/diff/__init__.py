"""Lists how a stack's behaviour differs between the stored histories of two runs."""

from mirofish_contracts.tools.diff.comparison import changes, changes_between, has_histories
from mirofish_contracts.tools.diff.digest import Digest

__all__ = ["Digest", "changes", "changes_between", "has_histories"]
