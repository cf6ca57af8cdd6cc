"""Builds object files and executables by the commands of docs/deploying.md."""

import shlex
import shutil
import subprocess

import numpy as np
import pytest

from tests.manual import blocks_of, run, run_script
from tests.support import ROOT

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("cc", "nm", "mlir-translate-22"))),
    reason="needs `apt-get install gcc mlir-22-tools`",
)
PAGE = ROOT / "docs/deploying.md"
TO_OBJECT, TO_SCORES = blocks_of(PAGE, "sh")
MODELS = ROOT / "examples/models"
KERNELS = ROOT / "benchmarks/race/inputs/loops"
ALLOWED = {"memcpy", "memset", "erff", "expf", "logf", "sqrtf", "tanhf"}
# A window is copied out of an argument, and the input has an assertion and a strided copy of its own.
WINDOW = """!M = memref<4xf32, strided<[2]>>
func.func @f(%t: tensor<8x8xf32>, %ok: i1, %from: !M, %to: !M) -> tensor<4x4xf32> {
  memref.copy %from, %to : !M to !M
  cf.assert %ok, "not ok"
  %r = tensor.extract_slice %t[1, 1] [4, 4] [1, 2] : tensor<8x8xf32> to tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}"""


def build_object(path, folder, workspace="--workspace"):
    """With C wrappers, which take any shapes. Gives the symbols that it needs."""
    script = TO_OBJECT
    for old, new in {
        "--workspace": workspace,
        "--convert-func-to-llvm=use-bare-ptr-memref-call-conv": "",
        "--convert-linalg-to-loops": "--llvm-request-c-wrappers --convert-linalg-to-loops",
        "examples/models/resnet.mlir": shlex.quote(str(path)),
    }.items():
        assert old in script
        script = script.replace(old, new)
    run_script(script, folder)
    return symbols(folder, "--undefined-only")


def symbols(folder, kind):
    return {line.split()[-1] for line in run(["nm", kind, "model.o"], folder).splitlines()}


def test_the_example_gives_the_scores_of_pytorch(tmp_path):
    printed = run_script(TO_OBJECT + TO_SCORES, tmp_path)
    expected = np.load(MODELS / "resnet.npz")["out0"].ravel()
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=2e-5)
    assert symbols(tmp_path, "--undefined-only") <= ALLOWED
    # The second call finds what the first has left in the workspace.
    assert run_script("cat image.bin image.bin | ./classify", tmp_path) == printed * 2
    short = subprocess.run([tmp_path / "classify"], input=b"abc", capture_output=True)
    assert (short.returncode, short.stdout) == (1, b"")


@pytest.mark.parametrize(
    "path",
    [
        *(MODELS / f"{name}.mlir" for name in ("bert", "llama_step", "mlp_train")),
        *sorted(KERNELS.glob("*.mlir")),
    ],
    ids=lambda path: path.stem,
)
def test_an_object_file_needs_only_memcpy_memset_and_math(path, tmp_path):
    assert build_object(path, tmp_path) <= ALLOWED


@pytest.mark.parametrize(
    ("flags", "needed"),
    [("--workspace=global", set()), ("--workspace --print-assertions", {"puts", "abort"})],
)
def test_an_assertion_calls_the_c_library_only_on_request(flags, needed, tmp_path):
    (tmp_path / "in.mlir").write_text(WINDOW)
    assert build_object("in.mlir", tmp_path, flags) - ALLOWED == needed
    assert symbols(tmp_path, "--extern-only") - ALLOWED == {"f", "_mlir_ciface_f", *needed}


def test_c_sizes_the_buffers_of_a_dynamic_model_and_one_byte_less_traps(tmp_path):
    assert build_object(MODELS / "bert_dynamic.mlir", tmp_path) <= ALLOWED
    (tmp_path / "declarations.h").write_text(*blocks_of(PAGE, "c"))
    run(["cc", "-I.", "tests/native/dynamic_bert.c", "model.o", "-lm", "-o", "bert"], tmp_path)
    data = np.load(MODELS / "bert_dynamic.npz")

    def output(missing_bytes):
        inputs = data["in0"].tobytes() + data["in1"].tobytes()
        return subprocess.check_output([tmp_path / "bert", str(missing_bytes)], input=inputs)

    expected = np.concatenate([data["out0"].ravel(), data["out1"].ravel()])
    np.testing.assert_allclose(np.frombuffer(output(0), np.float32), expected, atol=2e-5)
    assert output(1) == b"untouched"
