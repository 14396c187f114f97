"""Losses, players, one file a stage, and the loop that runs them."""
