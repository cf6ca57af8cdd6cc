"""Follows the input's own memrefs over the module, and shows the analysis what happens to them.

In the order in which `read/module.py` and `following` run them:

- `call_graph` finds the functions that each call may run.
- `points_to` goes over those, callees first. In each, `memref_flow` finds which memrefs may be the
  same memory, as an `address_graph`. `fates` decides who answers for each allocation, and
  `summarizing` tells the callers. `distinct` keeps apart the arguments that only seem to meet.
- `frees` plans the frees of the allocations that the input abandons, where `live_owners` finds
  that they die.
- `link` gives each op that may touch a tensor's memory an operand for it, and `scopes` keeps the
  tensor from outliving that memory.
- `tenures` and `clans` find how long each allocation is held, and which share a free.
- `materializations` pins the way from each `materialize_in_destination` to its memory.
"""
