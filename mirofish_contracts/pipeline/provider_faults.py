"""What the `failure` contracts and their strategies must agree on about provider faults."""

# The official client tries a call this often. To outlast as many errors, a stack must retry too.
CLIENT_TRIES = 3
EMPTY_REPLIES = ("empty-content", "empty-answer")
