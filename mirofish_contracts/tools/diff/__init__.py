"""Lists how a stack's behaviour differs between the stored histories of two runs."""

from mirofish_contracts.tools.diff.comparison import changes_between, has_histories

__all__ = ["changes_between", "has_histories"]
