"""The gate's rule, baselines, the report folder, and the writers of each report format."""
