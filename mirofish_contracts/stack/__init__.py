"""Starts the stack under test with everything it needs, or attaches to a running one."""
