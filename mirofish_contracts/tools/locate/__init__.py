"""Finds the lines of the checkout that evidence ties to a violation."""
