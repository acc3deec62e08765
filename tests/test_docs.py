import importlib
import re

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "export" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readme_s_example(tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, names := {})
    names["digits"].close()
    assert float(capsys.readouterr().out.split()[-1]) > 0.8


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_paper_s_tables_are_those_of_the_kept_runs(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    tables = importlib.import_module("tables")
    page, kept = (ROOT / "docs" / "tables.md").read_text("utf-8"), tables.Runs({}, tables.RESULTS)
    for name in tables.TABLES:
        assert "\n".join(["", "", *tables.lines(name, kept), "", ""]) in page
