// After elimination a callee's fresh result lies in %m, which the caller's update must not change.
// RUN: insitu-opt %s --eliminate-empty-tensors --one-shot-bufferize=bufferize-function-boundaries | %values
// EXPECT: 9 7 7 7
func.func private @f(%t: tensor<2xi32>) -> tensor<2xi32> {
  %k7 = arith.constant 7 : i32
  %v113 = tensor.empty() : tensor<2xi32>
  %a = linalg.fill ins(%k7 : i32) outs(%v113 : tensor<2xi32>) -> tensor<2xi32>
  %r = bufferization.materialize_in_destination %a in %t : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return %a : tensor<2xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %k9 = arith.constant 9 : i32
  %m = memref.alloca() : memref<2xi32>
  memref.store %k1, %m[%c0] : memref<2xi32>
  memref.store %k2, %m[%c1] : memref<2xi32>
  %t = bufferization.to_tensor %m restrict writable : memref<2xi32> to tensor<2xi32>
  %a = func.call @f(%t) : (tensor<2xi32>)->tensor<2xi32>
  %u = tensor.insert %k9 into %a[%c0] : tensor<2xi32>
  %v124_0 = tensor.extract %u[%c0] : tensor<2xi32>
  vector.print %v124_0 : i32
  %v124_1 = tensor.extract %u[%c1] : tensor<2xi32>
  vector.print %v124_1 : i32
  %v125_0 = memref.load %m[%c0] : memref<2xi32>
  vector.print %v125_0 : i32
  %v125_1 = memref.load %m[%c1] : memref<2xi32>
  vector.print %v125_1 : i32
  return
}
