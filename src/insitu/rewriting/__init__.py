"""Applies a Plan to its module. Nothing is decided here."""
