"""A printed command reaches the program word for word."""

import json
import shutil
import subprocess
import sys

import pytest

from keras_dgdn.report.commands import command_line
from keras_dgdn.report.filing import without_folders

WORDS = ["C:\\My photos\\a.csv", "R&D", "it's", "$HOME", "*.png", "a,b;c", "50%", "Öl=0.9", "1kb"]
WORDS += ["`x`", "“x”", "--out", "@a", "(1)", "#1", "0.10", "-a.b", "--group-column="]


@pytest.mark.parametrize(("shell", "program"), [("posix", "sh"), ("powershell", "pwsh")])
def test_a_real_shell_gives_the_words_back(tmp_path, shell, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on the PATH")
    (script := tmp_path / "echo.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    line = command_line([sys.executable, str(script), *WORDS], shell)
    said = subprocess.run([program, "-c", line], capture_output=True, text=True, check=True)
    assert json.loads(said.stdout) == WORDS


def test_quoting_for_windows():
    plain = ["dgdn", "C:\\photos", "D:\\My photos", "R&D", "*.png"]
    for shell in ("cmd", "powershell"):
        assert command_line(plain, shell) == 'dgdn C:\\photos "D:\\My photos" "R&D" "*.png"'
    assert command_line(["%OS% x", "a b\\", '5" x'], "cmd") == '""^%"OS"^%" x" "a b\\\\" "5"" x"'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("In /home/a b/my data/t.csv, row 3.", "In t.csv, row 3."),
        ("Cannot read '/home/a b/in/x/1.png'.", "Cannot read 'in/x/1.png'."),
        ("See /mnt/other/n.keras and C:\\Users\\me\\t.csv.", "See n.keras and t.csv."),
        (
            "hf://facebook/dinov2-small, a/b/c.png, 1 / 2",
            "hf://facebook/dinov2-small, a/b/c.png, 1 / 2",
        ),
    ],
)
def test_a_report_s_messages_lose_their_folders(text, expected):
    assert without_folders(text, ["/home/a b/in", "/home/a b/my data/t.csv"]) == expected
