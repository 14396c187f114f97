"""A run from start to finish: setting it up, the order of its stages, and what it leaves."""
