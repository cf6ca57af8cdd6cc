"""The text of `insitu-opt --help`."""

HELP = """\
usage: insitu-opt [FILE] [PASS...] [OPTION...] [-o OUT]

A stand-in for mlir-opt in which insitu does the bufferization. FILE is MLIR text or bytecode;
without it, or as -, standard input. Flags take one dash or two. Passes run in the order given.

examples:
  insitu-opt model.mlir --one-shot-bufferize="bufferize-function-boundaries" -o out.mlir
  insitu-opt model.mlir --canonicalize --insitu-bufferize="donate arena" --cse
  insitu-opt model.mlir --insitu-bufferize="out-params workspace"
  insitu-opt -p 'builtin.module(func.func(cse),one-shot-bufferize{allow-unknown-ops})' < in.mlir

insitu's passes:
  --one-shot-bufferize[="OPTIONS"]  mlir-opt's conventions: writable arguments, no frees
  --insitu-bufferize[="OPTIONS"]    those of `insitu bufferize`: planned memory, all of it freed
  --insitu-fit[="size=SIZE OPTIONS"]  on tensors: changes the program until --insitu-bufferize with
                                    these OPTIONS peaks within SIZE, such as 2MiB (default: min)
  --eliminate-empty-tensors
  --empty-tensor-to-alloc-tensor
  --drop-equivalent-buffer-results[=modify-public-functions]
  --buffer-results-to-out-params[="add-result-attr hoist-static-allocs hoist-dynamic-allocs
                                   modify-public-functions deallocate copy-op=OP"]
  Any other --PASS[="OPTIONS"] runs in MLIR's pass manager.

OPTIONS of both bufferize passes, as in "a b=false c=x,y":
  allow-return-allocs-from-loops allow-unknown-ops analysis-fuzzer-seed=N analysis-heuristic=ORDER
  buffer-alignment=N bufferize-function-boundaries check-parallel-regions copy-before-write
  dialect-filter=A,B dump-alias-sets function-boundary-type-conversion=LAYOUT
  must-infer-memory-space no-analysis-func-filter=F,G print-conflicts test-analysis-only
  unknown-type-conversion=LAYOUT use-encoding-for-memory-space
  may-have-parallel-regions (a later name of check-parallel-regions)
  and insitu's own:
  recompute-fills overwrite-inputs disjoint-windows forward-destinations strided-views
  all-strided-views fold-constants reorder reuse-buffers arena out-params workspace[=global]
  print-assertions stack-limit=BYTES deallocate donate verify copy-op=OP

options:
  -o OUT                          write here, and only on success (default: standard output)
  -p, --pass-pipeline PIPELINE    the passes as one textual pipeline
  --copy-op OP                    memref.copy or linalg.copy, for the copies of insitu's passes
  --plugin FILE.py                load op models from a file; may be repeated
  --bindings PACKAGE              run on another build of MLIR, such as iree.compiler or torch_mlir
                                  (default: $INSITU_BINDINGS, or mlir)
  --split-input-file[=MARKER]     treat each chunk between "// -----" lines on its own
  --output-split-marker MARKER    what to print between the chunks
  --verify-diagnostics[=only-expected]
                                  check diagnostics against expected-error comments and their kin
  --allow-unregistered-dialect    accept ops that MLIR does not know
  --verify-each=false             do not verify between passes
  --emit-bytecode, --emit-bytecode-version N
  --mlir-print-op-generic, --mlir-print-debuginfo, --mlir-pretty-debuginfo,
  --mlir-print-local-scope, --mlir-print-skip-regions, --mlir-use-nameloc-as-prefix,
  --mlir-elide-elementsattrs-if-larger N, --mlir-elide-resource-strings-if-larger N
  --mlir-print-ir-before PASS, --mlir-print-ir-before-all, --mlir-print-ir-module-scope,
  --mlir-print-ir-after PASS, --mlir-print-ir-after-all, --dump-pass-pipeline
  --mlir-print-ir-tree-dir DIR    put those dumps in files under DIR
  --mlir-pass-pipeline-crash-reproducer FILE, --mlir-pass-pipeline-local-reproducer
                                  if a pass fails, save the input and the pipeline, or that pass
  --mlir-generate-reproducer FILE, --run-reproducer
  --show-dialects, --list-passes
  -h, --help, --version

exit status: 0 on success, 1 for refused input or a failed pass, 2 for a wrong command line,
70 for a fault in insitu."""
