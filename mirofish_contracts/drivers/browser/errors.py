"""Why a browser step could not be finished. It makes a verdict inconclusive, never violated."""

FIX_THAT_FIRST = "Fix that first"


class Trouble(Exception):
    """Its text is the cause, and then the remedy."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause.rstrip('. ')}. {remedy.rstrip('.')}.")
        self.cause, self.remedy = cause, remedy


class TooSlow(Trouble):
    """Says what did not happen in time."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        usual = "If the machine is busy, raise timing.request or run fewer workers"
        super().__init__(cause, remedy or usual)
