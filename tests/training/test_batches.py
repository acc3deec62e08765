import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_dgdn.training.batches import Mixer


@given(st.integers(0, 50), st.integers(1, 200), st.integers(2, 64), st.integers(0, 9))
def test_an_epoch_is_one_pass_over_the_larger_group(few, many, batch_size, seed):
    labeled = np.random.default_rng(seed).permutation(np.arange(few + many) < few)
    mixer = Mixer(labeled, batch_size, 0.25, seed)
    batches = [mixer.rows(step) for step in range(mixer.steps_per_pass)]
    assert {len(rows) for rows in batches} == {batch_size}
    if few:
        assert all(0 < labeled[rows].sum() < batch_size for rows in batches)
    larger = set(np.flatnonzero(labeled if few >= many else ~labeled))
    assert larger <= set(np.concatenate(batches))
    assert not larger <= {row for rows in batches[:-1] for row in rows}


@pytest.mark.parametrize(
    ("count", "share", "expected"),
    [(10, 0.5, 32), (10, 0.25, 16), (750, 0.25, 48), (1000, 0.5, 64)],
)
def test_the_labeled_share_of_a_batch(count, share, expected):
    labeled = np.arange(1000) < count
    assert labeled[Mixer(labeled, 64, share, 0).rows(3)].sum() == expected


def test_a_batch_depends_only_on_the_seed_and_the_step():
    labeled = np.arange(100) < 10
    mixer = Mixer(labeled, 16, 0.25, 0)
    in_turn = [mixer.rows(step) for step in range(40)]
    np.testing.assert_array_equal(Mixer(labeled, 16, 0.25, 0).rows(39), in_turn[39])
    assert not np.array_equal(Mixer(labeled, 16, 0.25, 1).rows(39), in_turn[39])
