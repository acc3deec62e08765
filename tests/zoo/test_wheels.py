"""What a plain install holds, and how it reaches the presets that are for research only."""

import json
import os
import subprocess
import sys
import tomllib
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder
from helpers import ROOT

from dgdn_runtime import presets

RESEARCH = ["caltech101", "flickr8k", "photos"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_every_preset_with_such_terms_is_listed():
    terms = {name: presets.named(name).terms.lower() for name in presets.names()}
    assert [name for name in terms if "research" in terms[name]] == presets.research_only()
    left_out = PROJECT["tool"]["hatch"]["build"]["targets"]["sdist"]["exclude"]
    assert left_out == [f"zoo/{name}" for name in RESEARCH]


@pytest.mark.parametrize("project", [ROOT, ROOT / "export"])
def test_a_wheel_reads_them_from_its_clone_with_their_terms(project, tmp_path):
    (wheel,) = WheelBuilder(str(project)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    held = {path.name for path in (site / "dgdn_runtime" / "zoo").iterdir()}
    assert "mnist-100" in held
    assert not held & {*RESEARCH}
    (record,) = site.glob("*.dist-info")
    needed = [line for line in (record / "METADATA").read_text().splitlines() if "pycoco" in line]
    assert all("extra ==" in line for line in needed)

    def find(name):
        # Only this install is to be seen, and not the one that runs the tests.
        script = (
            "import sys; from dgdn_runtime import presets; del sys.path[2:];"
            f"print(presets.find({name!r}).onnx())"
        )
        given = {"env": os.environ | {"PYTHONPATH": str(site)}, "cwd": tmp_path, "text": True}
        return subprocess.run([sys.executable, "-c", script], capture_output=True, **given)

    assert "for research only, so the package does not hold it" in find("photos").stderr
    (record / "direct_url.json").write_text(json.dumps({"url": project.as_uri(), "dir_info": {}}))
    found = find("photos")
    assert found.stdout.strip() == str(ROOT / "zoo" / "photos" / "model.onnx")
    assert "Terms: Flickr8k is for research and teaching only" in found.stderr
    assert not find("mnist-100").stderr
