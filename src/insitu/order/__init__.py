"""Moves pure ops where that lowers the peak or saves a copy. Start at `choosing`."""
