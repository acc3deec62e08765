"""Looking into a `.keras` file, and writing one, without Keras."""

import contextlib
import importlib.metadata
import io
import json
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.storage import replacing

MAX_CONFIG_BYTES, MAX_ASSET_BYTES = 8_000_000, 256_000_000
CONFIG, WEIGHTS, ASSETS = "config.json", "model.weights.h5", "assets"


def expected(path: object) -> str:
    """Give the sentence that starts every message about a file that does not load."""
    return f"Expected a keras-dgdn model in {path}."


def _check_sizes(archive: zipfile.ZipFile, path: str) -> None:
    """A small file can unpack to gigabytes, so the sizes are checked before anything is read."""
    others = [each for each in archive.infolist() if not each.filename.endswith(".h5")]
    for what, limit, members in (
        ("settings", MAX_CONFIG_BYTES, [e for e in others if e.filename.endswith(".json")]),
        ("files beside its weights", MAX_ASSET_BYTES, others),
    ):
        if (size := sum(each.file_size for each in members)) > limit:
            raise InputError(
                f"{expected(path)} Found {size:,} bytes of {what}; the limit is {limit:,}."
            )


def read_config(path: str) -> tuple[str, str, dict[str, Any]]:
    """Give the name under which a file's class is registered, its plain name, and its config."""
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes(archive, path)
            stored = json.loads(archive.read(CONFIG))
        return stored["registered_name"], stored["class_name"], stored["config"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{expected(path)} Found: {error.strerror or error}.") from None
    except Exception:  # A damaged archive fails in many ways.
        raise InputError(
            f"{expected(path)} Found a file that is not a whole Keras model."
        ) from None


def write(
    path: Any,
    module: str,
    name: str,
    config: dict[str, Any],
    weights: dict[str, Any],
    save_assets: Callable[[Path], None],
) -> None:
    """Write, atomically, a file that opens as the class `name` of a module in `models`."""
    import h5py

    stored = {"module": f"keras_dgdn.models.{module}", "class_name": name, "config": config}
    stored["registered_name"] = f"keras_dgdn>{name}"
    about = {"keras_version": importlib.metadata.version("keras")}
    about["date_saved"] = time.strftime("%Y-%m-%d@%H:%M:%S")
    with h5py.File(data := io.BytesIO(), "w") as file:
        file.update(weights)
    with (
        tempfile.TemporaryDirectory() as assets,
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w") as archive,
    ):
        archive.writestr("metadata.json", json.dumps(about))
        archive.writestr(CONFIG, json.dumps(stored))
        archive.writestr(WEIGHTS, data.getvalue())
        save_assets(Path(assets))
        for asset in Path(assets).iterdir():
            archive.write(asset, f"{ASSETS}/{asset.name}")


@contextlib.contextmanager
def assets_of(path: str) -> Iterator[Path]:
    """Yield a folder with a file's assets. If the block finds the file damaged, it just ends.

    `load` then says what is wrong with the file.
    """
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(
                    folder, (name for name in archive.namelist() if name.startswith(ASSETS))
                )
        except Exception:
            raise InputError(f"{expected(path)} Found a damaged file.") from None
        try:
            yield Path(folder, ASSETS)
        except InputError as error:
            raise InputError(f"{expected(path)} Found one that does not load: {error}") from None
        except Exception:  # A damaged archive fails in many ways.
            return
