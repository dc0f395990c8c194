"""A loopback stand-in for the part of Zep Cloud that MiroFish uses."""
