// Fusion leaves a fill that nothing uses. It must not run in the memory that holds the tiles of
// the other iterations, though it names the same empty tensor.
// EXPECT: ( 2, 4, 6, 8 ) ( 2, 4 )

func.func @nested(%x: tensor<4xi32>, %k: i32) -> tensor<4xi32> {
  %empty = tensor.empty() : tensor<4xi32>
  %r = scf.forall (%i) in (2) shared_outs(%out = %empty) -> (tensor<4xi32>) {
    %at = affine.apply affine_map<(d0) -> (d0 * 2)>(%i)
    %scratch = tensor.extract_slice %empty[%at] [2] [1] : tensor<4xi32> to tensor<2xi32>
    %in = tensor.extract_slice %x[%at] [2] [1] : tensor<4xi32> to tensor<2xi32>
    %tile = tensor.extract_slice %out[%at] [2] [1] : tensor<4xi32> to tensor<2xi32>
    %new = scf.forall (%j) in (2) shared_outs(%inner = %tile) -> (tensor<2xi32>) {
      %unused = linalg.fill ins(%k : i32) outs(%scratch : tensor<2xi32>) -> tensor<2xi32>
      %a = tensor.extract_slice %in[%j] [1] [1] : tensor<2xi32> to tensor<1xi32>
      %b = tensor.extract_slice %inner[%j] [1] [1] : tensor<2xi32> to tensor<1xi32>
      %sum = linalg.add ins(%a, %a : tensor<1xi32>, tensor<1xi32>) outs(%b : tensor<1xi32>) -> tensor<1xi32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %sum into %inner[%j] [1] [1] : tensor<1xi32> into tensor<2xi32>
      }
    }
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %new into %out[%at] [2] [1] : tensor<2xi32> into tensor<4xi32>
    }
  }
  return %r : tensor<4xi32>
}

func.func @flat(%x: tensor<4xi32>, %k: i32) -> tensor<2xi32> {
  %empty = tensor.empty() : tensor<4xi32>
  %init = tensor.extract_slice %empty[0] [2] [1] : tensor<4xi32> to tensor<2xi32>
  %r = scf.forall (%i) in (2) shared_outs(%out = %init) -> (tensor<2xi32>) {
    %unused = linalg.fill ins(%k : i32) outs(%empty : tensor<4xi32>) -> tensor<4xi32>
    %a = tensor.extract_slice %x[%i] [1] [1] : tensor<4xi32> to tensor<1xi32>
    %b = tensor.extract_slice %out[%i] [1] [1] : tensor<2xi32> to tensor<1xi32>
    %sum = linalg.add ins(%a, %a : tensor<1xi32>, tensor<1xi32>) outs(%b : tensor<1xi32>) -> tensor<1xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %sum into %out[%i] [1] [1] : tensor<1xi32> into tensor<2xi32>
    }
  }
  return %r : tensor<2xi32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %k = arith.constant 9 : i32
  %x = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %nested = func.call @nested(%x, %k) : (tensor<4xi32>, i32) -> tensor<4xi32>
  %four = vector.transfer_read %nested[%c0], %k : tensor<4xi32>, vector<4xi32>
  vector.print %four : vector<4xi32>
  %flat = func.call @flat(%x, %k) : (tensor<4xi32>, i32) -> tensor<2xi32>
  %two = vector.transfer_read %flat[%c0], %k : tensor<2xi32>, vector<2xi32>
  vector.print %two : vector<2xi32>
  return
}
