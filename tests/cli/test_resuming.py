import errno
import functools
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, class_folders, shapes, write_images

import keras_dgdn
from keras_dgdn.report import page
from keras_dgdn.training.checkpoints import Checkpoint


@pytest.fixture
def command(tmp_path):
    class_folders(tmp_path / "images", 24)
    write_images(tmp_path / "images", shapes(40, seed=1)[0])
    return [
        "train",
        tmp_path / "images",
        "--steps",
        100,
        "--architecture",
        TINY,
        "--validation",
        0.25,
        "--out",
    ]


def result(run):
    metrics = json.loads((run / "metrics.json").read_text())
    weights = keras_dgdn.load(run / "model.keras").get_weights()
    return (
        metrics | {"seconds": 0},
        [w.tobytes() for w in weights],
        (run / "split.csv").read_bytes(),
    )


def stop_after_a_checkpoint(arguments, how):
    """The standard error of a run that gets a signal once it has finished another epoch."""
    program = [Path(sys.executable).with_name("dgdn"), *map(str, arguments)]
    # A shell's background job ignores Ctrl-C, and would pass that on.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        said = ""
        while "Held-out error" not in said and (line := process.stderr.readline()):
            said += line
        process.send_signal(how)
        said += process.stderr.read()
    assert process.returncode
    assert "Traceback" not in said
    return said


@pytest.mark.skipif(sys.platform == "win32", reason="It sends POSIX signals")
def test_a_run_that_is_stopped_in_every_way_ends_like_one_that_is_not(
    dgdn, command, tmp_path, monkeypatch
):
    dgdn(*command, tmp_path / "whole")
    command.append(run := tmp_path / "stopped")
    stop_after_a_checkpoint(command, signal.SIGKILL)
    said = stop_after_a_checkpoint(command, signal.SIGINT)
    assert "Resuming after step" in said
    assert "The same command resumes" in said

    def fill_the_disk(path, *_, **__):
        Path(path).with_suffix(".part").touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    for owner, name in ((np, "savez"), (page, "write_report")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, fill_the_disk)
            assert "No space left" in dgdn(*command, fails=True)
        assert "The same command resumes" in dgdn.err

    assert "a change of split, seed, steps." in dgdn(
        *command, "--seed", 1, "--steps", 99, fails=True
    )
    image = tmp_path / "images" / "000.png"
    original = image.read_bytes()
    write_images(image.parent, shapes(1, seed=9)[0])
    assert "a change of images." in dgdn(*command, fails=True)
    image.write_bytes(original)

    dgdn(*command)
    assert "Resuming after step 100." in dgdn.err
    assert result(run) == result(tmp_path / "whole")
    assert not (run / "unfinished").exists()


def test_the_best_weights_are_kept_across_a_resume(tmp_path):
    def start():
        model = keras_dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY)
        model.compile()
        checkpoint = Checkpoint(tmp_path / "state.npz")
        checkpoint.restore(model)
        model.optimizer.build(model.trainable_variables)
        checkpoint.on_train_begin()
        return model, checkpoint

    for epoch, accuracy in enumerate([0.5, 0.9, 0.9, 0.6]):
        model, checkpoint = start()
        model.head.linear.bias.assign([epoch] * 3)
        model.optimizer.iterations.assign(10 * (epoch + 1))
        checkpoint.on_epoch_end(epoch, {"val_accuracy": accuracy})
    checkpoint.on_train_end()
    assert (checkpoint.best_step, model.head.linear.bias.numpy()[0]) == (30, 2)
    (tmp_path / "state.npz").write_bytes(b"cut")
    with pytest.raises(ValueError, match="Found a damaged file"):
        start()
