import sys
import warnings

import pytest

from keras_dgdn.cli.app import run


@pytest.fixture
def dgdn(monkeypatch, capsys):
    """Runs the command in this process. Returns its output; with `fails`, its error message."""

    def command(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["dgdn", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ended:
            run()
        command.out, command.err = capsys.readouterr()
        assert bool(ended.value.code) == fails, (ended.value.code, command.err)
        return str(ended.value.code) if fails else command.out

    return command
