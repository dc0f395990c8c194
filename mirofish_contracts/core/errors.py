"""The errors that the harness raises.

SuiteError
├── InputError    a flag, setting or file from the user is wrong
├── SetupError    the stack or something it needs cannot be started
└── OutOfTime     the budget ended, or the run was interrupted, during a scenario
"""


class SuiteError(Exception):
    """Its message names the cause and the fix. Commands print it and exit with status 2."""


class InputError(SuiteError):
    pass


class SetupError(SuiteError):
    pass


class OutOfTime(SuiteError):
    pass


def describe(error: SuiteError | OSError) -> str:
    """Returns the message for the user, and adds advice to an operating system's error."""
    if isinstance(error, SuiteError):
        return str(error)
    return f"{error}. Check the path, its permissions and the free space."
