"""Decides which operands are in place. It changes no IR and knows no dialect."""
