import functools

import pytest
from labelling.desk import Desk, write_folder


@pytest.fixture
def start(tmp_path):
    """Starts the page's server on 40 images, with the table `t.csv` unless another is named."""
    write_folder(tmp_path / "in", 40)
    return functools.partial(Desk, tmp_path)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "t.csv"
