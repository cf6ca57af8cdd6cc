// An update of a tensor does not change the memref that it was materialized in.
// EXPECT: 2 7

module {
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c1_i32 = arith.constant 1 : i32
    %c7_i32 = arith.constant 7 : i32
    %alloca = memref.alloca() : memref<2xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca : memref<2xi32>)
    %0 = bufferization.to_tensor %alloca restrict writable : memref<2xi32> to tensor<2xi32>
    %1 = linalg.add ins(%0, %0 : tensor<2xi32>, tensor<2xi32>) outs(%0 : tensor<2xi32>) -> tensor<2xi32>
    bufferization.materialize_in_destination %1 in writable %alloca : (tensor<2xi32>, memref<2xi32>) -> ()
    %inserted = tensor.insert %c7_i32 into %1[%c0] : tensor<2xi32>
    %2 = memref.load %alloca[%c0] : memref<2xi32>
    vector.print %2 : i32
    %extracted = tensor.extract %inserted[%c0] : tensor<2xi32>
    vector.print %extracted : i32
    return
  }
}
