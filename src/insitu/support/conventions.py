"""What a bufferized module promises to its callers, and to the passes that run after insitu.

Every stage asks the convention, so a new one needs no new test of an option in any of them.
"""

from dataclasses import dataclass

# The attributes that describe a signature to its callers (docs/deploying.md).
DONATED = "insitu.donated"  # on a result: the number of the argument whose buffer it is
RESULT = "insitu.result"  # on a parameter: the number of the result that it holds on return
RESULT_TYPE = "insitu.result_type"  # beside that: the result's type, if the parameter's differs
OUT_PARAM = "bufferize.result"  # on a parameter that exists only to hold a result, as upstream's
WORKSPACE = "insitu.workspace"  # on a workspace: the alignment that it must have
# A *companion* is a generated function that computes dynamic sizes before a call.
WORKSPACE_SIZE = "insitu.workspace_size"  # on a function: the companion for its workspaces
RESULT_SIZES = "insitu.result_sizes"  # on a function: the companion for its results
SIZE_OF = "insitu.size_of"  # on a companion's argument: the argument or dimension that it takes

# What a function asserts on entry.
SMALL_WORKSPACE = "the workspace is too small"
WRONG_OUT_PARAM = "an out param does not have its result's sizes"


@dataclass(frozen=True, kw_only=True)
class Convention:
    # Each buffer has one owner, who frees it. Otherwise that is left to a later pass.
    frees_buffers: bool = True
    # A result of a public or unseen function is a new buffer that the caller may write and must
    # free, or else a donated argument. Otherwise it may be any argument, or a constant.
    hands_over_results: bool = True
    # A private function's layouts follow from its body and its calls. Otherwise they follow
    # `function_boundary_type_conversion`, as a public function's do.
    tailors_private_functions: bool = True
    # The output can be lowered as it stands. Otherwise it has the types and the leftover tensor
    # ops that passes written for upstream's output expect.
    is_self_contained: bool = True
    # A materialization in a tensor stays in that tensor's buffer even where nobody could tell.
    pins_every_materialization: bool = False


INSITU = Convention()
UPSTREAM = Convention(
    frees_buffers=False,
    hands_over_results=False,
    tailors_private_functions=False,
    is_self_contained=False,
    pins_every_materialization=True,
)
