// The offset of a view of a view depends on the counter of an affine loop, which is no symbol.
// RUN: insitu run %s | grep -x 7

func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %t = tensor.splat %seven : tensor<8xi32>
  %r = affine.for %i = 0 to 2 iter_args(%a = %t) -> tensor<8xi32> {
    %n = affine.apply affine_map<(i) -> (i + 1)>(%i)
    %w = tensor.extract_slice %a[%i] [%n] [2] : tensor<8xi32> to tensor<?xi32>
    %e = tensor.empty(%n) : tensor<?xi32>
    %copy = scf.forall (%j) in (%n) shared_outs(%o = %e) -> tensor<?xi32> {
      %x = tensor.extract_slice %w[%j] [1] [1] : tensor<?xi32> to tensor<1xi32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %x into %o[%j] [1] [1] : tensor<1xi32> into tensor<?xi32>
      }
    }
    %b = tensor.insert_slice %copy into %a[0] [%n] [2] : tensor<?xi32> into tensor<8xi32>
    affine.yield %b : tensor<8xi32>
  }
  %x = tensor.extract %r[%c0] : tensor<8xi32>
  vector.print %x : i32
  return
}
