"""Estimates what a request would cost: plans it on the stack, and projects the run."""
