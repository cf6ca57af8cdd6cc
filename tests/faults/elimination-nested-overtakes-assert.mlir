// Nested elimination must not write at the unchecked offset %i above the cf.assert.
// RUN: insitu-opt %s --eliminate-empty-tensors --one-shot-bufferize=bufferize-function-boundaries -o %t
// RUN: not insitu run %t 2>&1 | FileCheck %s
// CHECK: error: {{.*}}guard
func.func private @f(%t: tensor<8xi32>, %i: index) -> tensor<8xi32> {
  %c1 = arith.constant 1 : index
  %k7 = arith.constant 7 : i32
  %e = tensor.empty() : tensor<4xi32>
  %v785 = tensor.empty() : tensor<2xi32>
  %s = linalg.fill ins(%k7 : i32) outs(%v785 : tensor<2xi32>) -> tensor<2xi32>
  %v786 = arith.cmpi eq, %i, %c1 : index
  cf.assert %v786, "guard"
  %a = tensor.insert_slice %s into %e[0][2][1] : tensor<2xi32> into tensor<4xi32>
  %r = tensor.insert_slice %a into %t[%i][4][1] : tensor<4xi32> into tensor<8xi32>
  return %r : tensor<8xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c100000000000 = arith.constant 100000000000 : index
  %k1 = arith.constant 1 : i32
  %t = tensor.splat %k1 : tensor<8xi32>
  %r = func.call @f(%t,%c100000000000) : (tensor<8xi32>,index)->tensor<8xi32>
  %y = tensor.extract %r[%c0] : tensor<8xi32>
  vector.print %y : i32
  return
}
