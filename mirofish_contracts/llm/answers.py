# TRANSITIONAL
from mirofish_contracts.pipeline.answers import extraction, tool_call

__all__ = ["extraction", "tool_call"]
