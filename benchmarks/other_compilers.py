"""What other compilers plan for the real models: recorded figures, which nothing here reproduces.

Each is the compiler's own size for temporaries and results, in MiB; its program was not run.
docs/benchmarks.md has the versions and the method.
"""

COMPILERS = ("IREE", "XLA", "TVM", "ExecuTorch")

_ROWS = {
    "bert_base": (3.00, 7.13, 5.26, 3.38),
    "gpt2_small": (27.17, 27.91, 28.73, 49.08),
    "gpt_adam": (11.00, 15.88),
    "llama_step": (0.100, 2.02, 33.10, 33.99),
    "mlp_train": (4.51, 9.50, 23.65, 14.09),
    "mobilenet_v2": (6.51, 5.75, 8.24, 9.19),
    "resnet18": (3.83, 6.13, 4.70, 6.13),
    "unet": (16.31, 9.13, 11.63, 12.00),
}


def planned_bytes(model: str) -> dict[str, float]:
    """By compiler, for those that have a figure."""
    sizes = zip(COMPILERS, _ROWS.get(model, ()), strict=False)
    return {compiler: size * 2**20 for compiler, size in sizes}
