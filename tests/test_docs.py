import re
from pathlib import Path

import pytest
from helpers import ROOT, class_folders, shapes, small_backbone, write_images

import dgdn_runtime
from benchmarks.paper import tables
from keras_dgdn.learners import approach

PAGES = [
    ROOT / name for name in ("README.md", "ARCHITECTURE.md", "CHANGELOG.md", "export/README.md")
]
PAGES += sorted(ROOT.glob("docs/*/*.md"))


def test_the_readme_s_example(tmp_path, monkeypatch, capsys):
    fit, train = re.findall(r"```python\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    x = shapes(90)[0]
    rows = zip(write_images(tmp_path / "photos", x), ["bar", "pole", "box"] * 15, strict=False)
    table = "".join(f"{path.name},{label}\n" for path, label in rows)
    (tmp_path / "labels.csv").write_text(f"file,label\n{table}")
    class_folders(tmp_path / "new-photos", 30, seed=1)
    small_backbone().save("small.keras")
    monkeypatch.setattr(approach, "USUAL_BACKBONE", "small.keras")
    monkeypatch.setattr(approach, "TINY_SIDE", 0)
    exec(fit.replace("hf://facebook/dinov2-small", "small.keras"), names := {})
    assert dgdn_runtime.load("model.onnx").class_names == ["bar", "box", "pole"]
    capsys.readouterr()
    exec(train, names)
    lines = [line.rsplit(maxsplit=2) for line in capsys.readouterr().out.splitlines()]
    assert len(lines) == 30
    assert sum(Path(file).parent.name == label for file, label, _ in lines) > 24


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_paper_s_tables_are_those_of_the_kept_runs():
    page = (ROOT / "docs" / "research" / "tables.md").read_text("utf-8")
    kept = tables.Runs({}, tables.RESULTS)
    for name in tables.TABLES:
        assert "\n".join(["", "", *tables.lines(name, kept), "", ""]) in page
