"""A small MiroFish stack that keeps every contract, and breaks one for each named defect."""
