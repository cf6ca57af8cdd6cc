// Each iteration updates its own memref through tensors.
// EXPECT: 0 5
// AT-MOST: copies=0 allocs=0 in @rows

func.func @rows(%a: memref<8x1024xf32>, %x: f32, %j: index) {
  scf.forall (%i) in (8) {
    %row = memref.subview %a[%i, 0] [1, 1024] [1, 1] : memref<8x1024xf32> to memref<1024xf32, strided<[1], offset: ?>>
    %t = bufferization.to_tensor %row restrict writable : memref<1024xf32, strided<[1], offset: ?>> to tensor<1024xf32>
    %u = tensor.insert %x into %t[%j] : tensor<1024xf32>
    bufferization.materialize_in_destination %u in writable %row : (tensor<1024xf32>, memref<1024xf32, strided<[1], offset: ?>>) -> ()
  }
  return
}
func.func @main() {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %five = arith.constant 5.0 : f32
  %a = memref.alloca() : memref<8x1024xf32>
  linalg.fill ins(%zero : f32) outs(%a : memref<8x1024xf32>)
  func.call @rows(%a, %five, %c3) : (memref<8x1024xf32>, f32, index) -> ()
  %kept = memref.load %a[%c2, %c2] : memref<8x1024xf32>
  %set = memref.load %a[%c2, %c3] : memref<8x1024xf32>
  vector.print %kept : f32
  vector.print %set : f32
  return
}
