"""The quick, seeded form of the simulation in `benchmarks/promises`."""

import pytest

from benchmarks.promises import measures, simulated


@pytest.mark.parametrize(
    ("world", "least_sure"),
    [("Errs on a tenth", 0.25), ("Weak", 0), ("Groups of six", 0.25), ("Rare class", 0.9)],
)
def test_every_promise_holds(world, least_sure):
    found = measures.means([simulated.draw(world, seed)[world] for seed in range(30)])
    assert min(found["error held"], found["recall held"]) >= 0.9
    assert found["recall 0.95"] >= 0.95
    assert found["false alarms"] <= 0.05
    assert found["probability"] == pytest.approx(found["share"], rel=0.15)
    for name, error in (("default", 0.1), ("max 0.04", 0.04), ("max 0.02", 0.02)):
        assert found.get(f"{name}: error", 0) <= error
        assert found[f"{name}: broken"] <= 0.1
    assert found["default: sure"] > least_sure <= found["max 0.04: sure"]
