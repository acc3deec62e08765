import json
import sys
import zipfile

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from helpers import ROOT, SENTENCES, array, shapes, small_captioner

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.training.datasets import peek

NETWORK = "4@3/2, 4@3"


def sentences(y):
    return [SENTENCES[n] for n in y]


def test_every_way_to_decode_gives_the_sentences(captioner):
    x, y = shapes(12, seed=1)
    for settings in ({}, {"beam": 1}, {"draws": 3}, {"temperature": 0.3, "seed": 0}):
        assert captioner.caption(x, **settings) == sentences(y)
    wild = [captioner.caption(x, temperature=5, seed=seed) for seed in (1, 1, 2)]
    assert wild[0] == wild[1] != wild[2]
    assert captioner.reconstruct(x).shape == x.shape
    assert captioner.perplexity(x, sentences(y), draws=2) < 1.2
    assert captioner.perplexity(x, sentences(np.roll(y, 1))) > 3


@pytest.mark.parametrize("settings", [{"beam": 1}, {"beam": 2, "draws": 2}])
def test_the_export_holds_the_search(captioner, tmp_path, settings):
    captioner.export(path := tmp_path / "m.onnx", **settings)
    x = np.random.default_rng(0).permutation(np.concatenate([shapes(9, 1)[0], 255 - shapes(9)[0]]))
    served = [result.caption for result in dgdn_runtime.load(path).predict(x)]
    assert served == captioner.caption(x, **settings)
    assert set(SENTENCES) <= set(served)
    assert [output.name for output in onnx.load(path).graph.output] == ["code", "tokens"]


def test_a_stored_model_captions_without_tensorflow_text(captioner, tmp_path, monkeypatch):
    captioner.save(tmp_path / "m.keras")
    monkeypatch.setitem(sys.modules, "tensorflow_text", None)
    loaded, (x, y) = dgdn.load(tmp_path / "m.keras"), shapes(3, seed=1)
    assert loaded.caption(x) == SENTENCES
    with pytest.raises(ValueError, match="need tensorflow-text"):
        loaded.fit(x, sentences(y))


@pytest.mark.parametrize("change", [lambda words: words[::-1], lambda words: words[1:]])
def test_another_vocabulary_is_refused(captioner, tmp_path, change):
    captioner.save(tmp_path / "m.keras")
    with zipfile.ZipFile(tmp_path / "m.keras") as old:
        parts = {name: old.read(name) for name in old.namelist()}
    stored = json.loads(parts["config.json"])
    stored["config"]["vocabulary"] = change(captioner.vocabulary)
    with zipfile.ZipFile(tmp_path / "changed.keras", "w") as new:
        for name, content in (parts | {"config.json": json.dumps(stored)}).items():
            new.writestr(name, content)
    with pytest.raises(ValueError, match=r"changed\.keras.*The vocabulary is not the one"):
        dgdn.load(tmp_path / "changed.keras")
    other = dgdn.CaptioningVAE.from_config(stored["config"])
    before = other.head.embedding.numpy()
    with pytest.raises(ValueError, match="The vocabulary is not the one"):
        other.load_weights(tmp_path / "m.keras")
    np.testing.assert_array_equal(other.head.embedding.numpy(), before)


def test_the_paper_s_loss_has_xi_for_each_caption():
    recipe = dgdn.Recipe.paper(caption_units=6, word_size=4, draws=0)
    model = dgdn.CaptioningVAE((12, 12, 1), recipe=recipe, architecture=NETWORK, seed=0)
    model.targets.learn([["a b c"]])
    model.head.output_kernel.assign(np.zeros((6, 5)))
    model.head.output_bias.assign(np.log([0.1, 0.1, 0.4, 0.2, 0.2]))
    x = keras.ops.convert_to_tensor(shapes(4)[0])
    rows = np.array([[2, 0, -1, -1], [2, 3, 4, 0], [-1] * 4, [-1] * 4])
    loss = array(model.compute_loss(x, rows, model(x), training=False))
    terms = {name: array(mean.result()) for name, mean in model.objective.means.items()}
    bound = terms["reconstruction"] + terms["code_kl"] + terms["switch_kl"]
    # ξ = pixels / (words × ρ), and the loss is the mean over all four images.
    captions = -144 / (2 * 0.5) * np.log(0.04) - 144 / (4 * 0.5) * np.log(0.0016)
    assert loss - bound == pytest.approx(captions / 4, rel=1e-4)


def test_two_steps_train_the_head_on_frozen_codes_and_on_training_words_only():
    x, y = shapes(20)
    recipe = dgdn.Recipe.paper(caption_units=6, word_size=4, draws=0, pooling="max")
    options = {"recipe": recipe, "architecture": NETWORK, "cell": "lstm", "seed": 0}
    model = dgdn.CaptioningVAE((12, 12, 1), two_step=True, **options)
    untrained, seen = model.encode(x), []

    def look(*_):
        seen.append((model.encode(x), model.head.embedding.numpy()))

    watch = keras.callbacks.LambdaCallback(on_train_begin=look, on_train_end=look)
    captions = [*sentences(y[:12]), *[[]] * 3, *["unseen"] * 5]
    history = model.fit(x, captions, 4, 1, 0, [watch], validation_split=0.25).history
    assert set(history) == {"loss", "caption", "val_loss", "val_caption"}
    assert "unseen" not in model.vocabulary
    assert np.abs(seen[0][0] - untrained).max() > 1e-4
    np.testing.assert_array_equal(seen[0][0], seen[1][0])
    assert np.abs(seen[0][1] - seen[1][1]).max() > 1e-4


class Batches(keras.utils.PyDataset):
    def __init__(self, *batches):
        super().__init__()
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]


def test_datasets_bring_captions_as_strings():
    x, captions = shapes(2)[0], [["a b", "a b"], ["b"]]
    slices = tf.data.Dataset.from_tensor_slices
    ragged = slices((x, tf.ragged.constant(captions))).ragged_batch(2)
    plain = slices((x, ["a b", "b"])).batch(2)
    recipe = small_captioner(pack=False)
    model = dgdn.CaptioningVAE((12, 12, 1), recipe=recipe, architecture=NETWORK, seed=0)
    mixed = [dgdn.mix_datasets(data, slices(x[:1]).batch(1)) for data in (ragged, plain)]
    mixed.append(dgdn.mix_datasets(Batches((x, captions)), Batches(x[:1])))
    assert np.isfinite(model.fit(mixed[0], epochs=1, verbose=0).history["caption"][0])
    assert model.vocabulary == ["b", "a"]
    for data in mixed:
        rows = peek(model.targets.for_dataset(data), 1)[0][1]
        assert rows.tolist() == [[3, 2, 0], [2, 0, -1], [-1, -1, -1]]


def test_bad_input(captioner, tmp_path):
    x, fresh = shapes(2)[0], dgdn.CaptioningVAE((12, 12, 1), architecture=NETWORK)
    for call, message in [
        (lambda: fresh.caption(x), "without a vocabulary: call `fit`"),
        (lambda: fresh.export(tmp_path / "m.onnx"), "without a vocabulary"),
        (lambda: fresh.fit(x, [[], []]), "at least one captioned image"),
        (lambda: fresh.fit(x), "list of strings .* Found none"),
        (lambda: captioner.caption(x, beam=0), "`beam` to be a whole number"),
        (lambda: captioner.caption(x, beam=2, temperature=1), "no `beam` with a `temperature`"),
        (lambda: captioner.caption(x, temperature=-1), "`temperature` of 0 or more"),
        (lambda: dgdn.CaptioningVAE((12, 12, 1), cell="rnn"), "'gru' or 'lstm'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    fresh.compile()
    fresh.save(tmp_path / "fresh.keras")
    assert dgdn.load(tmp_path / "fresh.keras").vocabulary == []


def test_a_captioner_of_format_version_1_still_opens():
    folder, (x, _) = ROOT / "tests" / "formats" / "1" / "captions", shapes(3)
    model = dgdn.load(folder / "model.keras", backbone=folder / "backbone.keras")
    served = dgdn_runtime.load(folder / "model.onnx").predict(x)
    assert model.caption(x) == [result.caption for result in served] == SENTENCES
    np.testing.assert_allclose(model.encode(x), [result.code for result in served], atol=1e-4)
    np.testing.assert_allclose(model.novelty(x), [result.novelty for result in served], atol=1e-3)
