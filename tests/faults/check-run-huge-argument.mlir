// check --run reports an internal fault (MemoryError) for an argument that it cannot allocate.
// OR-REFUSED
// RUN: insitu check --run %s

func.func @f(%a: tensor<1125899906842624xf32>) {
  return
}
