"""Compiled code and the threads that run it. Nothing here knows more than contiguous arrays."""
