"""Changes a program on tensors until its peak fits a size. Start at `entry` and `bisection`.

It is a stage of its own, from tensors to tensors. It asks the planner for peaks, and the planner
knows nothing of it.

Invariant: each element is computed by the same operations, in the same order, as before.
"""
