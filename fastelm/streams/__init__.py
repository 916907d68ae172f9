"""Learning from rows that arrive over time, and are gone afterwards."""
