"""Gives offsets in one arena to buffers of known size and lifetime.

Blocks that are live together never overlap, and the same blocks always get the same offsets.
"""

from insitu.memory.packing.blocks import Block, Packing, peak_live
from insitu.memory.packing.search import pack

__all__ = ["Block", "Packing", "pack", "peak_live"]
