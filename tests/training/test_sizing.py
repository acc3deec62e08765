from keras_dgdn.data.shapes import Resizing
from keras_dgdn.models.architectures import widen
from keras_dgdn.training import sizing


def test_the_run_follows_the_data_and_the_time():
    assert [sizing.steps(n, 100, 6000) for n in (50, 2000, 50_000, 10**6)] == [
        1000,
        3000,
        6000,
        50_000,
    ]
    sides = [Resizing(minutes=minutes).shape((900, 900, 1))[0] for minutes in (1, None, 10, 60)]
    assert sides == [32, 64, 64, 128]
    assert [sizing.width_factor(*case) for case in ((10**5, None), (500, 60), (10**5, 60))] == [
        1,
        1,
        2,
    ]
    assert widen("16@5/2, 128@3s", 2) == "32@5/2, 256@3s"
