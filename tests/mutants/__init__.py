"""Breaks the planner one condition at a time, and tells whether the checker notices."""
