from mirofish_contracts.stack.tracing import Trace

__all__ = ["Trace"]
