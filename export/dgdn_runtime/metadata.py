"""What an ONNX file says about itself."""

import dataclasses
import json
from collections.abc import Iterable, Mapping

from dgdn_runtime.errors import InputError
from dgdn_runtime.preprocessing import Preprocessing

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Metadata:
    """An export's preprocessing, and its class names or its vocabulary if it has either.

    The vocabulary has the word for each token. Token 0 ends a caption, and token 1 is never given.
    A model of what is normal may name the class that it was trained on.
    """

    preprocessing: Preprocessing
    class_names: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] = ()
    normal_class: str | None = None

    def sentence(self, tokens: Iterable[int]) -> str:
        """A row of the output `tokens` as text."""
        return " ".join(self.vocabulary[token] for token in tokens if token)

    def to_properties(self) -> dict[str, str]:
        """The file's `metadata_props`, each a JSON value."""
        values = {
            "dgdn_format": FORMAT_VERSION,
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "class_names": self.class_names,
            "vocabulary": self.vocabulary,
            "normal_class": self.normal_class,
        }
        return {key: json.dumps(value) for key, value in values.items()}

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], name: str) -> "Metadata":
        """Read the `metadata_props` of the file `name`."""
        try:
            version = int(properties["dgdn_format"])
            if version <= FORMAT_VERSION:
                fields = json.loads(properties["preprocessing"])
                fields["image_shape"] = tuple(fields["image_shape"])
                names, words = properties["class_names"], properties.get("vocabulary", "[]")
                normal = json.loads(properties.get("normal_class", "null"))
                return cls(
                    Preprocessing(**fields),
                    tuple(json.loads(names)),
                    tuple(json.loads(words)),
                    normal,
                )
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"Expected a model exported by keras-dgdn in {name}. Found an ONNX file without "
                "its metadata."
            ) from None
        raise InputError(
            f"Expected ONNX format version {FORMAT_VERSION} or older in {name}. Found version "
            f"{version}: upgrade keras-dgdn or dgdn-runtime."
        )
