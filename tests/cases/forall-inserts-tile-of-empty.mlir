// Each iteration inserts a tile of the empty tensor that the shared output was filled in, as is
// left where a padded op is folded away. Only the last column is defined afterwards.
// EXPECT: 7

func.func @f(%x: i32) -> tensor<4x5xi32> {
  %empty = tensor.empty() : tensor<4x5xi32>
  %filled = linalg.fill ins(%x : i32) outs(%empty : tensor<4x5xi32>) -> tensor<4x5xi32>
  %r = scf.forall (%i) in (2) shared_outs(%out = %filled) -> (tensor<4x5xi32>) {
    %at = affine.apply affine_map<(d0) -> (d0 * 2)>(%i)
    %tile = tensor.extract_slice %empty[0, %at] [4, 2] [1, 1] : tensor<4x5xi32> to tensor<4x2xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %tile into %out[0, %at] [4, 2] [1, 1] : tensor<4x2xi32> into tensor<4x5xi32>
    }
  }
  return %r : tensor<4x5xi32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %k7 = arith.constant 7 : i32
  %r = func.call @f(%k7) : (i32) -> tensor<4x5xi32>
  %last = tensor.extract %r[%c0, %c4] : tensor<4x5xi32>
  vector.print %last : i32
  return
}
