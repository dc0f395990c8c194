"""Acts as the user: performs a scenario's steps against a stack, and records the history."""
