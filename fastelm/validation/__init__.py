"""Errors on held-out rows, and the choice of alpha that follows from them."""
