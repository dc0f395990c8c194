"""Did this change make it worse? Baselines, comparisons and merged shards."""
