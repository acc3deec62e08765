import numpy as np
import pytest
from helpers import shapes, tiny_dinov2
from safetensors.numpy import load_file

import keras_dgdn as dgdn


def test_only_the_last_blocks_change_and_their_labels_are_never_scored(tmp_path):
    (x, y), given = shapes(90), tmp_path / "dino"
    tiny_dinov2(given)
    few = np.where(np.arange(90) < 30, y, -1)
    tuned = dgdn.fine_tune(x, few, out=tmp_path / "tuned", backbone=given, blocks=1, steps=5)
    before, after = (load_file(each / "model.safetensors") for each in (given, tuned))
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert {name[:16] for name in changed} == {"encoder.layer.3."}
    model = dgdn.LabeledVAE(x.shape[1:], 3, backbone=tuned)
    model.fit(x, y, verbose=0)
    assert sorted(model.decider.held_out.rows) == list(range(30, 90))
    with pytest.raises(ValueError, match="a new folder"):
        dgdn.fine_tune(x, y, out=tuned, backbone=given)
