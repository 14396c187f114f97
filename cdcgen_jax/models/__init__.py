"""Networks and bijectors, as pure functions of their parameters."""
