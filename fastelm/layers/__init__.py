"""Hidden layers: what they are made of, and how they are drawn from data."""
