"""The door: whatever users pass is checked here, and leaves as blocks of float64 rows."""
