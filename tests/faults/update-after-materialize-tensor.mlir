// An update of a source does not change the memory of the tensor that it was materialized in.
// EXPECT: 7 2

module {
  func.func private @f(%arg0: memref<2xi32>) {
    %c0 = arith.constant 0 : index
    %c7_i32 = arith.constant 7 : i32
    %0 = bufferization.to_tensor %arg0 restrict writable : memref<2xi32> to tensor<2xi32>
    %1 = linalg.add ins(%0, %0 : tensor<2xi32>, tensor<2xi32>) outs(%0 : tensor<2xi32>) -> tensor<2xi32>
    %2 = bufferization.materialize_in_destination %1 in %0 : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
    %inserted = tensor.insert %c7_i32 into %1[%c0] : tensor<2xi32>
    %extracted = tensor.extract %inserted[%c0] : tensor<2xi32>
    vector.print %extracted : i32
    return
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %alloca = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca : memref<2xi32>)
    call @f(%alloca) : (memref<2xi32>) -> ()
    %0 = memref.load %alloca[%c0] : memref<2xi32>
    vector.print %0 : i32
    return
  }
}
