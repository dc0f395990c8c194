"""The suite inside pytest: one controller that reports, and workers that run properties."""
