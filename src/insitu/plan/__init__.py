"""Runs the stages in order, and holds what they decide."""
