"""What several contracts need to read out of a history."""
