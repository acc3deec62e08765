"""The quick, seeded form of the simulation in `benchmarks/promises`."""

import importlib
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks" / "promises"


@pytest.fixture
def simulate(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    worlds, simulated, measures = map(importlib.import_module, ("worlds", "simulated", "measures"))
    return lambda name: measures.means([simulated.draw(worlds.WORLDS[name], s) for s in range(30)])


@pytest.mark.parametrize(
    ("world", "least_sure"),
    [("Errs on a tenth", 0.25), ("Weak", 0), ("Groups of six", 0.25), ("Rare class", 0.9)],
)
def test_every_promise_holds(simulate, world, least_sure):
    found = simulate(world)
    assert min(found["error held"], found["recall held"]) >= 0.9
    assert found["recall 0.95"] >= 0.95
    assert found["false alarms"] <= 0.05
    assert found["probability"] == pytest.approx(found["share"], rel=0.15)
    for name, error in (("default", 0.1), ("max 0.04", 0.04), ("max 0.02", 0.02)):
        assert found.get(f"{name}: error", 0) <= error
        assert found[f"{name}: broken"] <= 0.1
    assert found["default: sure"] > least_sure <= found["max 0.04: sure"]
