"""Why a browser step could not be finished. It makes a verdict inconclusive, never violated."""


class Trouble(Exception):
    pass


class TooSlow(Trouble):
    """Says what did not happen in time."""
