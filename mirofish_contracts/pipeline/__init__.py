"""What every MiroFish has: its routes, model stages, views, flows and state transitions."""
