"""memref and builtin: the input's own memory. No op here touches a tensor, so none has a model."""

from functools import partial

from insitu.dialects import result_sizes as sizes
from insitu.dialects.declare import Role, Scalar, declare
from insitu.program.traits import Shows

declare("builtin.unrealized_conversion_cast", Role.SHIFT)

declare("memref.alloc", Role.ALLOCATE, own_attributes="alignment")
declare("memref.realloc", Role.REALLOCATE)
declare("memref.alloca", Role.STACK)
declare("memref.alloca_scope", Role.NONE)
declare("memref.dealloc", Role.FREE)
declare("memref.global", Role.DECLARE)
declare("memref.get_global", Role.GLOBAL)

declare("memref.load memref.prefetch", Role.ACCESS)
declare("memref.generic_atomic_rmw", Role.ACCESS, writes=0)
declare("memref.atomic_rmw memref.store", Role.ACCESS, writes=1)
declare("memref.copy", Role.ACCESS, writes=1, copies_memref=True)
declare("memref.alloca_scope.return memref.atomic_yield", Role.TERMINATE)
declare("memref.dim", Role.INSPECT, computes=Scalar.SIZE)
declare("memref.rank", Role.INSPECT)
declare("memref.extract_aligned_pointer_as_index", Role.POINTER)

declare("memref.assume_alignment memref.cast memref.transpose", Role.VIEW, shows=Shows.WITHIN)
declare("memref.collapse_shape memref.expand_shape", Role.VIEW, shows=Shows.WITHIN)
declare("memref.memory_space_cast", Role.VIEW, shows=Shows.WITHIN)
declare("memref.subview", Role.VIEW, shows=Shows.SLICE)
declare("memref.reinterpret_cast", Role.VIEW, shows=Shows.RESTRIDED)
declare("memref.distinct_objects memref.extract_strided_metadata memref.reshape", Role.VIEW)
declare("memref.view", Role.SHIFT, shows=Shows.BYTES)

declare("memref.alloc memref.alloca", result_size=sizes.given_size)
declare("memref.view", result_size=partial(sizes.given_size, first=2))
declare("memref.subview memref.reinterpret_cast", result_size=sizes.window_size)
declare("memref.assume_alignment memref.cast memref.memory_space_cast", result_size=sizes.same_size)
declare("memref.collapse_shape", result_size=sizes.collapsed_size)
declare("memref.expand_shape", result_size=sizes.expanded_size)
