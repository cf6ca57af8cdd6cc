// An argument that check --run cannot allocate is no internal fault.
// OR-REFUSED
// RUN: insitu check --run %s

func.func @f(%a: tensor<1125899906842624xf32>) {
  return
}
