"""The protocols in which a model is called."""
