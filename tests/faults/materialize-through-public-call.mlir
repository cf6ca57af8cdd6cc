// The destination passes through a public function, which copies it.
// OR-REFUSED
// EXPECT: 5

module {
  func.func @id(%arg0: tensor<2xi32>) -> tensor<2xi32> {
    return %arg0 : tensor<2xi32>
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %c5_i32 = arith.constant 5 : i32
    %alloca = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca : memref<2xi32>)
    %0 = bufferization.to_tensor %alloca restrict writable : memref<2xi32> to tensor<2xi32>
    %1 = call @id(%0) : (tensor<2xi32>) -> tensor<2xi32>
    %2 = tensor.empty() : tensor<2xi32>
    %3 = linalg.fill ins(%c5_i32 : i32) outs(%2 : tensor<2xi32>) -> tensor<2xi32>
    %4 = bufferization.materialize_in_destination %3 in %1 : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    %5 = memref.load %alloca[%c0] : memref<2xi32>
    vector.print %5 : i32
    return
  }
}
