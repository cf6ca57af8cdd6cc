"""Tells a user what a plan costs, and why: figures, explanations of copies, and the report."""
