"""Reads the runs that a stack has stored, for contracts to judge."""
