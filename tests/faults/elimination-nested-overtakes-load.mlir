// Nested elimination must not move the fill into %m above loads of its old contents.
// RUN: insitu-opt %s --eliminate-empty-tensors --one-shot-bufferize=bufferize-function-boundaries | %values
// EXPECT: 1 2 7 7
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %k2 = arith.constant 2 : i32
  %k7 = arith.constant 7 : i32
  %m = memref.alloca() : memref<2xi32>
  memref.store %k1, %m[%c0] : memref<2xi32>
  memref.store %k2, %m[%c1] : memref<2xi32>
  %e = tensor.empty() : tensor<2xi32>
  %h = tensor.empty() : tensor<1xi32>
  %s = linalg.fill ins(%k7 : i32) outs(%h : tensor<1xi32>) -> tensor<1xi32>
  %v7_0 = memref.load %m[%c0] : memref<2xi32>
  vector.print %v7_0 : i32
  %v7_1 = memref.load %m[%c1] : memref<2xi32>
  vector.print %v7_1 : i32
  %a = tensor.insert_slice %s into %e[0][1][1] : tensor<1xi32> into tensor<2xi32>
  %b = tensor.insert %k7 into %a[%c1] : tensor<2xi32>
  bufferization.materialize_in_destination %b in restrict writable %m : (tensor<2xi32>, memref<2xi32>) -> ()
  %v11_0 = memref.load %m[%c0] : memref<2xi32>
  vector.print %v11_0 : i32
  %v11_1 = memref.load %m[%c1] : memref<2xi32>
  vector.print %v11_1 : i32
  return
}
