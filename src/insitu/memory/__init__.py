"""Gives each buffer its layout, an owner that frees it, and memory to lie in."""
