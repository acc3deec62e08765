"""Looking into a `.keras` file before it is loaded, which needs no Keras."""

import json
import zipfile
from typing import Any

from dgdn_runtime import InputError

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
