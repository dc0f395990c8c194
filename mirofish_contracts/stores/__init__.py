"""The graph stores that a stack can use, one folder each."""
