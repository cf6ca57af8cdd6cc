// Prints ( 10, 9, 7, 4 ): the sum of each element and all those after it.
func.func @main() {
  %values = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %backwards = "demo.reverse"(%values) : (tensor<4xi32>) -> tensor<4xi32>
  %sums = "demo.running_sum"(%backwards) : (tensor<4xi32>) -> tensor<4xi32>
  %result = "demo.reverse"(%sums) : (tensor<4xi32>) -> tensor<4xi32>

  %c0 = arith.constant 0 : index
  %padding = arith.constant 0 : i32
  %all = vector.transfer_read %result[%c0], %padding : tensor<4xi32>, vector<4xi32>
  vector.print %all : vector<4xi32>
  return
}
