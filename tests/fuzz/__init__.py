"""Random, always-valid tensor programs with results from NumPy, and the runs that judge insitu.

| Job | Modules |
|---|---|
| Hold a program, as text and as NumPy steps | `values`, `program`, `memory` |
| Build one from a stream of choices | `choices`, `builder`, `rules`, and the rules in `ops` |
| Find operands for a rule | `scalars`, `tensors`, `windows`, `memrefs`, `producers`, `edges` |
| Hide an op, or make a value show | `outlining`, `checksums` |
| Make whole programs | `generator` (start here), `layers`, `networks` with `loop_nests` |
| Change one before it is bufferized | `upstream`, `schedules` with `transforms`, `disguises`, `fitted` |
| Bufferize and run it | `harness`, `buffer_types`, `trials`, `workers`, `shrinking` |

`size_programs` is a generator of its own. Everywhere else, `b` is the `Builder` and `f` is the
`Frame` of the call that is being evaluated.
"""
