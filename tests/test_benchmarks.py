"""The benchmarks take too long to run here, but each must start, and the docs must name it."""

import importlib
import re
import sys

import pytest
from helpers import ROOT

SCRIPTS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in (ROOT / "benchmarks").rglob("*.py")
    if '__name__ == "__main__"' in path.read_text("utf-8")
)


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_shows_its_help(name, monkeypatch, capsys):
    if name.endswith("opencv"):
        pytest.importorskip("cv2")
    script = importlib.import_module(name)
    monkeypatch.setattr(sys, "argv", [name, "--help"])
    with pytest.raises(SystemExit, match="0"):
        script.main()
    assert script.__doc__.splitlines()[0] in capsys.readouterr().out


def test_the_docs_name_every_script_and_no_other():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "zoo").rglob("*.md")]
    text = "".join(page.read_text("utf-8") for page in pages)
    assert sorted(set(re.findall(r"python -m (benchmarks[\w.]+)", text))) == SCRIPTS
    assert [
        path for path in re.findall(r"benchmarks/[\w/.]*\w", text) if not (ROOT / path).exists()
    ] == []
