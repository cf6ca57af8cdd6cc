"""Times whole processes beside `mlir-opt`, and prints the tables that the docs hold."""
