"""A flat, plain-Python picture of the tensor part of a module."""
