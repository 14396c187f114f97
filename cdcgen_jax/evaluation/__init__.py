"""The judge, the metrics and the protocol that applies them."""
