"""Checks what a run needs of a stack, and suggests the settings that it lacks."""
