"""What OASIS needs to run offline: a tokenizer, a recommender, and the fork server."""
