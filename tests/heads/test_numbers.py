"""Numbers: reading a column of them, learning them, and keeping the promise of the intervals."""

import csv
import json

import numpy as np
import pytest
from helpers import write_images
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime import InputError
from keras_dgdn.cli.app import app
from keras_dgdn.data import measurements
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping
from keras_dgdn.judging import numbers
from keras_dgdn.learning.numbers import NumberLearner
from keras_dgdn.tracing import numpy_ops


def read(cells):
    return measurements.read((f"row {n}", cell) for n, cell in enumerate(cells.split("|"), start=2))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1,5|2|1.234,25|−3,125", [1.5, 2, 1234.25, -3.125]),
        ("1.5|1,234|1,000,000|.5", [1.5, 1234, 1e6, 0.5]),
        ("1\u202f234,5 mm|12 mm|7", [1234.5, 12, 7]),
        ("1'234.5|1.5E-02", [1234.5, 0.015]),
        ("0,125|1,250", [0.125, 1.25]),
        ("1.250|2.125|3", [1.25, 2.125, 3]),
        ("１２|30 %", [12, 30]),
    ],
)
def test_numbers_as_spreadsheets_write_them(cells, expected):
    assert read(cells) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("12|1,234", "row 3.*may part the thousands"),
        ("987|1.234", "row 3.*may part the thousands"),
        ("1,5|2.5", "point in row 3.*comma in row 2"),
        ("3|many", "row 3.*'many'"),
        ("3|<5", "row 3"),
        ("3|10-12", "row 3"),
        ("01.02.2024", "row 2"),
        ("3 mm|2 cm", "one unit"),
        ("1e999", "below"),
    ],
)
def test_an_ambiguous_number_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        read(cells)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,"]),
)
def test_any_country_gives_the_same_numbers(cents, marks):
    cells = "|".join(f"{each / 100:,.2f}".translate(str.maketrans(",.", marks)) for each in cents)
    assert read(cells) == [each / 100 for each in cents]


def test_intervals_hold_nine_times_in_ten():
    held = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = np.float32(
            rng.normal(size=(240, 5)) @ rng.normal(size=(5, 20)) + rng.normal(0, 0.3, (240, 20))
        )
        y = x[:, 0] + rng.standard_t(4, 240)
        folds = Folds(np.zeros(40, int), *Grouping.none(40))
        line = numbers.solve(NumberLearner(x[:40], [10, 10], y[:40]), y[:40], folds)[0]
        low, high = line.outputs(numpy_ops, None, x[40:])["interval"].T
        held.append(np.mean((low <= y[40:]) & (y[40:] <= high)))
    assert 0.89 <= np.mean(held) <= 0.95


def dots(count, seed=0):
    """Images with a number of light squares, and that number."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 30, count)
    cells = np.array([rng.permutation(np.arange(64) < own) for own in y]).reshape(-1, 8, 8)
    return np.uint8(200 * cells.repeat(7, 1).repeat(7, 2) + rng.integers(0, 20, (count, 56, 56))), y


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.exception
    return result.stdout


def test_from_a_column_to_a_served_model(tmp_path, net):
    (x, y), table, out = dots(100), tmp_path / "t.csv", tmp_path / "run"
    paths, splits = write_images(tmp_path / "in", x), ["train"] * 50 + ["test"] * 20
    rows = (
        f"{p.name};{n},5;{y[99 - i]};{s}\n"
        for i, (p, n, s) in enumerate(zip(paths, y, splits, strict=False))
    )
    table.write_text("file;dots;other;split\n" + "".join(rows) + "070.png;NA;;\n")
    given = tmp_path / "in", "--labels", table
    for column in (None, "dots", "other"):
        with pytest.raises(InputError, match="--number-column"):
            dgdn.check(tmp_path / "in", table, label_column=column)
    command("train", *given, "--number-column", "dots", "--backbone", net, "--out", out)
    metrics = (run := dgdn.Run(out)).metrics
    assert (metrics["kind"], metrics["labeled"], metrics["warnings"]) == ("numbers", 50, [])
    assert metrics["test"]["error"] < metrics["test"]["median_error"] / 3
    found = json.loads(command("evaluate", out / "model.onnx", *given, "--json"))
    assert found["error"] == pytest.approx(metrics["test"]["error"], abs=1e-3)
    (result,) = dgdn_runtime.load(out / "model.onnx").predict(paths[80])
    assert result.interval[0] <= result.value < result.interval[1]
    (row,) = csv.DictReader(
        command("predict", out / "model.keras", paths[80], "--csv").splitlines()
    )
    cells = [float(row[key]) for key in ("value", "low", "high")]
    assert cells == pytest.approx([result.value, *result.interval], abs=1e-2)

    (more := tmp_path / "more.csv").write_text(
        command("suggest", out / "model.onnx", *given, "--count", 5)
    )
    first = next(csv.DictReader(more.read_text().splitlines()))
    assert (first["dots"], abs(float(first["guess"]) - y[int(first["file"][:3])]) < 8) == ("", True)
    assert dgdn.check(tmp_path / "in", more, number_column="dots")["labeled"] == 70
    assert len(dgdn.suggest(tmp_path / "in", table, 3, number_column="dots", backbone="none")) == 3
    for refused in (
        lambda: run.set_thresholds(max_error=0.1),
        lambda: dgdn.distill(run, tmp_path / "in", out=tmp_path / "s"),
    ):
        with pytest.raises(InputError, match="Expected"):
            refused()

    useless = dgdn.train(
        tmp_path / "in", table, number_column="other", backbone=net, out=tmp_path / "b"
    )
    assert "not clearly better than always answering the median" in (
        useless.path / "report.html"
    ).read_text("utf-8")


def test_fit_keeps_groups_together(tmp_path, net):
    """Each image comes four times with a number that it does not show, so only a leak can help."""
    x, y = dots(15)[0].repeat(4, axis=0), np.random.default_rng(1).normal(size=15).repeat(4)
    model, y[-1] = dgdn.NumberModel((56, 56, 1), backbone=net), np.nan
    errors = [
        model.fit(x, y, groups=own, verbose=0).history["val_error"][0]
        for own in (None, np.arange(60) // 4)
    ]
    assert errors[0] < 0.9 * errors[1]
    model.save(tmp_path / "m.keras")
    np.testing.assert_allclose(
        dgdn.load(tmp_path / "m.keras").intervals(x[:2]), model.intervals(x[:2])
    )
    np.testing.assert_allclose(model(x[:2]), model.predict(x[:2]), atol=1e-2)
