import io
import json
from typing import NamedTuple

import pytest

from tensor_layouts.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def records(self):
        assert (self.status, self.err) == (0, "")
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    """Run a command in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run_command(*arguments, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return Outcome(main(list(arguments)), *capsys.readouterr())

    return run_command
