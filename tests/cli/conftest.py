"""Runs `insitu` in this process."""

from pathlib import Path
from typing import NamedTuple

import pytest

from insitu.cli.main import run
from insitu.cli.process import exit_status


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def insitu(tmp_path, monkeypatch, capsys):
    """Runs a command on `text`, in a directory of its own."""
    monkeypatch.chdir(tmp_path)

    def call(command, text, *arguments):
        Path("in.mlir").write_text(text)
        status = exit_status(run, [command, "in.mlir", *arguments])
        return Result(status, *capsys.readouterr())

    return call
