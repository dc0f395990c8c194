"""The database, and the other stand-ins that a stack needs."""
