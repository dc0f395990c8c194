"""Errors whose text is fit to show to a user."""

import logging


class StackError(Exception):
    status = 500


class Refused(StackError):
    status = 400


class NotFound(StackError):
    status = 404


class ProviderError(StackError):
    status = 502


class ContextOverflow(ProviderError):
    pass


class BadReply(StackError):
    status = 502


class TimedOut(StackError):
    status = 504


def reason_for(error: Exception) -> str:
    """The message for the user. Unexpected errors may hold paths, so they go to the log instead."""
    if isinstance(error, StackError):
        return str(error)
    logging.getLogger("reference").error("Unexpected error", exc_info=error)
    return "An internal error occurred. The backend's log has the details."
