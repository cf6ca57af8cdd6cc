// A source that is built in its destination is updated afterwards.
// EXPECT: 5 7
// RUN: insitu-opt %s --eliminate-empty-tensors --one-shot-bufferize=bufferize-function-boundaries | %values

module {
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %c5_i32 = arith.constant 5 : i32
    %c7_i32 = arith.constant 7 : i32
    %alloca = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca : memref<2xi32>)
    %0 = bufferization.to_tensor %alloca restrict writable : memref<2xi32> to tensor<2xi32>
    %1 = tensor.empty() : tensor<2xi32>
    %2 = linalg.fill ins(%c5_i32 : i32) outs(%1 : tensor<2xi32>) -> tensor<2xi32>
    %3 = bufferization.materialize_in_destination %2 in %0 : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    %inserted = tensor.insert %c7_i32 into %2[%c0] : tensor<2xi32>
    %4 = memref.load %alloca[%c0] : memref<2xi32>
    vector.print %4 : i32
    %extracted = tensor.extract %inserted[%c0] : tensor<2xi32>
    vector.print %extracted : i32
    return
  }
}
