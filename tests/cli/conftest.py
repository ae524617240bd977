import csv
import io
import sys
from dataclasses import dataclass

import pytest

from nbocl.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Run nbocl in a temporary folder, in this process, so that kernels are compiled once."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        status = ending.value.code or 0
        if isinstance(status, str):  # as the interpreter does
            print(status, file=sys.stderr)
            status = 1
        return Outcome(status, *capfd.readouterr())

    return run
