// The destination is a tensor that a callee took from a writable memref.
// OR-REFUSED
// EXPECT: 5

module {
  func.func private @v(%arg0: memref<2xi32>) -> tensor<2xi32> {
    %0 = bufferization.to_tensor %arg0 restrict writable : memref<2xi32> to tensor<2xi32>
    return %0 : tensor<2xi32>
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %c5_i32 = arith.constant 5 : i32
    %alloca = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca : memref<2xi32>)
    %0 = call @v(%alloca) : (memref<2xi32>) -> tensor<2xi32>
    %1 = tensor.empty() : tensor<2xi32>
    %2 = linalg.fill ins(%c5_i32 : i32) outs(%1 : tensor<2xi32>) -> tensor<2xi32>
    %3 = bufferization.materialize_in_destination %2 in %0 : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    %4 = memref.load %alloca[%c0] : memref<2xi32>
    vector.print %4 : i32
    return
  }
}
