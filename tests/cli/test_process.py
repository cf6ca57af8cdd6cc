"""What both commands share: writing output, reporting errors, and ending."""

import os
import signal
import stat
import subprocess
import sys

import pytest

from insitu.cli.output import open_output, write_module
from insitu.cli.process import exit_status, report
from insitu.support.errors import InsituError, Note, SourceLocation, UsageError
from tests.support import parse


def write(path, data=b"new"):
    with open_output(str(path)) as stream:
        stream.write(data)


def start(body, *arguments, **streams):
    script = f"""
import sys, time
from insitu.cli.output import open_output
from insitu.cli.process import run_command
def command(arguments):
    with open_output(arguments[0]) as stream:
        {body}
run_command(command)
"""
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, arguments)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # A background job ignores it.
    )


def test_a_failure_leaves_the_old_output_and_nothing_else(tmp_path):
    (out := tmp_path / "out").write_text("old")
    with pytest.raises(InsituError), open_output(str(out)) as stream:
        stream.write(b"half")
        raise InsituError("refused")
    assert out.read_text() == "old"
    assert os.listdir(tmp_path) == ["out"]


def test_writing_keeps_a_link_and_the_permissions_of_its_target(tmp_path):
    (target := tmp_path / "target").write_text("old")
    target.chmod(0o640)
    (link := tmp_path / "link").symlink_to("target")
    write(link)
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_module_is_written_by_a_python_that_lacks_memfd(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    write_module(parse("func.func private @f()"), str(tmp_path / "out"))
    assert "@f()" in (tmp_path / "out").read_text()


def test_a_fifo_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    write(fifo)
    assert os.read(reader, 10) == b"new"
    assert fifo.is_fifo()
    os.close(reader)


def test_dev_stdout_appends_to_a_file_that_the_shell_appends_to(tmp_path):
    (log := tmp_path / "log").write_text("old ")
    with log.open("a") as stdout:
        start("stream.write(b'new')", "/dev/stdout", stdout=stdout).communicate()
    assert log.read_text() == "old new"


@pytest.mark.parametrize(
    ("name", "way_out"), [("absent/out", "create its directory"), (".", "not a directory")]
)
def test_an_unwritable_output_is_named_with_the_way_out(tmp_path, name, way_out):
    with pytest.raises(InsituError, match="cannot write") as caught:
        write(tmp_path / name)
    assert caught.value.place == SourceLocation(str(tmp_path / name))
    assert way_out in str(caught.value)


@pytest.mark.parametrize(("error", "status"), [(InsituError, 1), (UsageError, 2)])
def test_an_error_becomes_a_message_and_a_status(error, status, capsys):
    def command(arguments):
        raise error("no", SourceLocation("a.mlir", 1, 2), [Note("say yes")])

    assert exit_status(command, []) == status
    assert capsys.readouterr().err == "a.mlir:1:2: error: no\nnote: say yes\n"


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_told_not_to(no_color, is_coloured, capsys, monkeypatch):
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    report(InsituError("no", SourceLocation("a.mlir", 1, 2)))
    assert ("\033[" in capsys.readouterr().err) == is_coloured


def test_a_closed_pipe_ends_quietly():
    process = start("while True: stream.write(bytes(4096))", "-")
    process.stdout.close()
    assert process.stderr.read() == b""
    assert process.wait() == -signal.SIGPIPE


def test_ctrl_c_ends_quietly_and_leaves_no_draft(tmp_path):
    process = start("print('writing', flush=True); time.sleep(60)", tmp_path / "out")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.communicate()[1] == b""
    assert process.returncode == -signal.SIGINT
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("{}['key']", "KeyError: 'key'"),
        ("assert False", "AssertionError"),
        ("(again := lambda: again())()", "RecursionError"),
        ("bytearray(1 << 60)", "MemoryError"),
        ("raise ValueError('x' * 9999 + '\\nmore')", "ValueError: xxx"),
    ],
)
def test_an_internal_error_is_short_and_leaves_the_old_output(tmp_path, statement, cause):
    (tmp_path / "out").write_text("old")
    process = start(f"stream.write(b'half'); {statement}", tmp_path / "out", text=True)
    _, errors = process.communicate()
    assert process.returncode == 70
    assert errors.startswith(f"error: internal fault in insitu: {cause}")
    assert len(errors.splitlines()) == 2 and len(errors) < 400
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
