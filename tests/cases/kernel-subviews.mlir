// A kernel needs no buffer where its caller passes disjoint windows of one memref.
// EXPECT: 2
// AT-MOST: copies=0 allocs=0 in @k

module {
  func.func @k(%arg0: memref<2xi32, strided<[1], offset: ?>>, %arg1: memref<2xi32, strided<[1], offset: ?>>) {
    %0 = bufferization.to_tensor %arg0 restrict : memref<2xi32, strided<[1], offset: ?>> to tensor<2xi32>
    %1 = tensor.empty() : tensor<2xi32>
    %2 = linalg.add ins(%0, %0 : tensor<2xi32>, tensor<2xi32>) outs(%1 : tensor<2xi32>) -> tensor<2xi32>
    bufferization.materialize_in_destination %2 in restrict writable %arg1 : (tensor<2xi32>, memref<2xi32, strided<[1], offset: ?>>) -> ()
    return
  }
  func.func @main() {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %c1_i32 = arith.constant 1 : i32
    %alloca = memref.alloca() : memref<4xi32>
    linalg.fill ins(%c1_i32 : i32) outs(%alloca : memref<4xi32>)
    %subview = memref.subview %alloca[%c0] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1], offset: ?>>
    %subview_0 = memref.subview %alloca[%c2] [2] [1] : memref<4xi32> to memref<2xi32, strided<[1], offset: ?>>
    call @k(%subview, %subview_0) : (memref<2xi32, strided<[1], offset: ?>>, memref<2xi32, strided<[1], offset: ?>>) -> ()
    %0 = memref.load %alloca[%c2] : memref<4xi32>
    vector.print %0 : i32
    return
  }
}
