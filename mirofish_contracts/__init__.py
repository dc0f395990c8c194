"""Property-based contract tests for MiroFish and its forks. Extensions import from `.extend`."""
