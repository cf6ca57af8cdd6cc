"""Both commands load op models from files and from entry points, and `insitu ops` lists them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

BIN = Path(sys.executable).parent
PLUGIN = 'import insitu\ninsitu.model("my.op", outs=insitu.update())(insitu.retype)\n'
PROGRAM = """func.func @main(%t: tensor<4xf32>) -> tensor<4xf32> {
  %r = "my.op"(%t) : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}"""
LOWERED = "(memref<4xf32>) -> ()"
BUFFERIZE = ["insitu", "bufferize", "-", "--verify"]
OPT = ["insitu-opt", "--allow-unregistered-dialect", "--insitu-bufferize=verify"]
both_commands = pytest.mark.parametrize("command", [BUFFERIZE, OPT], ids=lambda words: words[0])


@pytest.fixture
def run(tmp_path):
    search_path = os.pathsep.join([str(tmp_path / "site"), str(ROOT / "src")])

    def call(program, *arguments, **environment):
        return subprocess.run(
            [BIN / program, *arguments],
            input=PROGRAM,
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": search_path, **environment},
            capture_output=True,
            text=True,
        )

    return call


def install(folder, source, target="my_models"):
    metadata = folder / "site/my_package-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-package\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[insitu.plugins]\nmine = {target}\n")
    (folder / "site/my_models.py").write_text(source)


@both_commands
def test_a_file_is_loaded_once_however_often_it_is_named(command, run, tmp_path):
    (tmp_path / "ops.py").write_text(PLUGIN)
    done = run(*command, "--plugin", "ops.py", "--plugin", "./ops.py")
    assert done.stderr == "" and LOWERED in done.stdout


@both_commands
def test_an_entry_point_may_name_a_module(command, run, tmp_path):
    install(tmp_path, PLUGIN)
    assert LOWERED in run(*command).stdout


def test_an_entry_point_may_name_a_function(run, tmp_path):
    install(tmp_path, PLUGIN.replace("\ninsitu", "\ndef declare(): insitu"), "my_models:declare")
    assert LOWERED in run(*BUFFERIZE).stdout


@both_commands
def test_a_missing_file_is_an_error(command, run):
    done = run(*command, "--plugin", "absent.py")
    assert done.returncode == 1 and done.stderr.startswith("absent.py: error: cannot read it")


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("x = 1\ndef f(:\n", "ops.py:2:7: error: the plugin is not valid Python"),
        ("import json\nx = json.loads('')\n", "ops.py:2:5: error: the plugin raised JSONDecode"),
        ("import sys\nsys.exit(0)\n", "ops.py:2:1: error: the plugin raised SystemExit"),
        (PLUGIN.replace("my.op", "op"), "ops.py:2:1: error: inconsistent op model"),
        (
            "import insitu\n@insitu.model('my.op')\ndef lower(op, b):\n    b.wrong()\n",
            "<stdin>:2:8: error: the lowering of 'my.op' raised AttributeError",
        ),
    ],
)
def test_a_failing_file_is_located_with_no_traceback(source, start, run, tmp_path):
    (tmp_path / "ops.py").write_text(source)
    done = run(*BUFFERIZE, "--plugin", "ops.py")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(start) and "ops.py:" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(("target", "place"), [("my_models", "my_models.py:2:1"), ("gone", "gone")])
def test_a_failing_entry_point_names_its_package(target, place, run, tmp_path):
    install(tmp_path, "\nraise ValueError('no')\n", target)
    done = run(*BUFFERIZE)
    assert done.returncode == 1 and f"{place}: error: the plugin 'mine' raised" in done.stderr
    assert "uninstall my-package" in done.stderr and "Traceback" not in done.stderr


def test_looking_for_entry_points_imports_nothing_slow(run):
    imported = run("insitu", "ops", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "insitu.api.plugins" in imported and "importlib.metadata" not in imported


def test_ops_lists_users_models_beside_the_built_in_ones(run, tmp_path):
    install(tmp_path, PLUGIN)
    (tmp_path / "ops.py").write_text(
        "from insitu import *\nmodel('lib.*', effects={0: view(), 1: overwrite(1)})(retype)\n"
        "model('lib.odd', describe=print)(retype)\n"
    )
    listing = run("insitu", "ops", "--plugin", "ops.py").stdout
    rows = dict(line.split(maxsplit=1) for line in listing.splitlines())
    assert rows["my.op"] == "updates its last operands, giving its results; reads any other operand"
    assert rows["lib.*"].startswith("result 0 is a view of operand 0; overwrites operand 1")
    assert rows["lib.odd"] == "its `describe` function decides"
    assert "linalg.*" in rows and not any(name.startswith("insitu.") for name in rows)


def test_the_manual_lists_the_built_in_ops(run):
    table = run("insitu", "ops", "--markdown").stdout
    assert "`tensor.insert`" in table and "`describe`" not in table
    assert (ROOT / "docs/ops.md").read_text().endswith(f"\n\n{table}")
