import numpy as np

from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.promises import Promises


def test_a_students_raised_threshold_comes_back_when_promises_are_dropped(tmp_path):
    thresholds = []
    first, second = (Decider(False, thresholds.append) for _ in range(2))
    first.restart()
    first.keep_novelty(np.linspace(-1, 1, 200), np.arange(200))
    first.flag_at_most(0.1, np.arange(101.0))
    assert thresholds[-1] == 90
    first.promise(Promises(false_alarms=0.05), [])
    assert thresholds[-1] < 1
    first.save(tmp_path)
    second.load(tmp_path, 0)
    second.drop_promises()
    assert thresholds[-1] == 90
