"""Test impact analysis: which of a gate's scenarios a change can affect."""
