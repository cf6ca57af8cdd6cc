// A fill is given the place of the concat, and is then left out since each user repeats it.
// EXPECT: 7 7
func.func private @f(%v27: i32) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %t29 = tensor.splat %v27 : tensor<2xi32>
  %t37 = scf.for %v30 = %c0 to %c1 step %c1 iter_args(%t31 = %t29) -> (tensor<2xi32>) {
    %v32 = arith.muli %v30, %c2 : index
    %t33 = tensor.extract_slice %t31[%v32] [1] [1] : tensor<2xi32> to tensor<1xi32>
    %t34 = tensor.extract_slice %t29[%v30] [1] [1] : tensor<2xi32> to tensor<i32>
    %t35 = tensor.insert_slice %t34 into %t33[0] [1] [1] : tensor<i32> into tensor<1xi32>
    %t36 = tensor.insert_slice %t35 into %t31[%v32] [1] [1] : tensor<1xi32> into tensor<2xi32>
    scf.yield %t36 : tensor<2xi32>
  }
  %t41 = tensor.concat dim(0) %t37 : (tensor<2xi32>) -> tensor<2xi32>
  return %t41 : tensor<2xi32>
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7 : i32
  %r = func.call @f(%seven) : (i32) -> tensor<2xi32>
  %x = tensor.extract %r[%c0] : tensor<2xi32>
  %y = tensor.extract %r[%c1] : tensor<2xi32>
  vector.print %x : i32
  vector.print %y : i32
  return
}
