// A very large stride is no internal fault of check --run.
// OR-REFUSED
// RUN: insitu check --run %s

func.func @f(%a: memref<2xf32, strided<[4611686018427387904]>>) {
  return
}
