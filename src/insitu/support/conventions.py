"""What a bufferized module promises to its callers, and to the passes that run after insitu.

Every stage asks the convention, so a new one needs no new test of an option in any of them.
"""

from dataclasses import dataclass

DONATED = "insitu.donated"  # marks a result with the number of the argument that it is
RESULT = "insitu.result"  # marks a parameter with the number of the result that it holds on return
RESULT_TYPE = "insitu.result_type"  # and with that result's type, if it has another
OUT_PARAM = "bufferize.result"  # marks a parameter that is only there for that, as upstream does
WORKSPACE = "insitu.workspace"  # marks a workspace, with the alignment that it must have
# These mark a function with the names of its companions, and their arguments with what they are.
WORKSPACE_SIZE, RESULT_SIZES, SIZE_OF = (
    "insitu.workspace_size",
    "insitu.result_sizes",
    "insitu.size_of",
)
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
