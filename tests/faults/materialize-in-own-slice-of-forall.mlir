// Each iteration doubles its own slice, so no other needs the old contents.
// EXPECT: 2

func.func @main() {
  %c1 = arith.constant 1 : index
  %k1 = arith.constant 1 : i32
  %m = memref.alloca() : memref<2xi32>
  linalg.fill ins(%k1 : i32) outs(%m : memref<2xi32>)
  %t = bufferization.to_tensor %m restrict writable : memref<2xi32> to tensor<2xi32>
  scf.forall (%g) in (2) {
    %w = tensor.extract_slice %t[%g][1][1] : tensor<2xi32> to tensor<1xi32>
    %s = arith.addi %w, %w : tensor<1xi32>
    %z = bufferization.materialize_in_destination %s in %w : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  }
  %x = memref.load %m[%c1] : memref<2xi32>
  vector.print %x : i32
  return
}
