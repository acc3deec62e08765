"""What an ONNX file says about itself."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

from dgdn_runtime.errors import InputError, ModelError
from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.rule import Rule, Tagging
from dgdn_runtime.usual import UsualPixels

# Version 2 added `rule`. In version 3 the graph resizes its input and applies the rule itself.
FORMAT_VERSION = 3
# A token that starts with this follows the one before it without a space, as in Chinese.
ATTACHED = "‿"


def joined(tokens: Iterable[str]) -> str:
    """Give the sentence that these tokens make."""
    return " ".join(tokens).replace(f" {ATTACHED}", "").removeprefix(ATTACHED)


@dataclasses.dataclass(frozen=True)
class Metadata:
    """An export's preprocessing, and its class names or its vocabulary if it has either.

    The vocabulary has the word for each token. Token 0 ends a caption, and token 1 is never given.
    A model of what is normal may name the class that it was trained on, and its heat marks a defect
    from `defects_above` up. A classifier that has a `normal_class` outlines what speaks for any
    other. A model of format version 1 has no `rule`. `training_marks` has short hashes of the
    images that it learned from, which keep those out of its scores. Serving does not need them. A
    classifier is never sure of an image outside its `usual_pixels`. A model of numbers has the name
    of its number, and a model of outlines that of each class number in its masks. Below its class's
    entry in `least_areas`, in pixels of the model's size, a piece is a speck.
    """

    preprocessing: Preprocessing
    class_names: tuple[str, ...] = ()
    vocabulary: tuple[str, ...] = ()
    normal_class: str | None = None
    rule: Rule | None = None
    training_marks: str = dataclasses.field(default="", repr=False)
    usual_pixels: UsualPixels | None = None
    defects_above: float | None = None
    number_names: tuple[str, ...] = ()
    outline_names: tuple[str, ...] = ()
    least_areas: tuple[float, ...] = ()

    @property
    def multi_label(self) -> bool:
        """Whether several classes may apply to an image."""
        return isinstance(self.rule, Tagging)

    @property
    def graph_name(self) -> str:
        """The name of a graph that takes any size. It states the shape that the graph works at."""
        return "x".join(map(str, self.preprocessing.image_shape))

    def sentence(self, tokens: Iterable[int]) -> str:
        """A row of the output `tokens` as text."""
        return joined(self.vocabulary[token] for token in tokens if token)

    def to_properties(self) -> dict[str, str]:
        """The file's `metadata_props`, each a JSON value."""
        values = {
            "dgdn_format": FORMAT_VERSION,
            "preprocessing": dataclasses.asdict(self.preprocessing),
            "class_names": self.class_names,
            "vocabulary": self.vocabulary,
            "normal_class": self.normal_class,
            "rule": self.rule and self.rule.to_json(),
            "training_marks": self.training_marks,
            "usual_pixels": self.usual_pixels and dataclasses.asdict(self.usual_pixels),
            "defects_above": self.defects_above,
            "number_names": self.number_names,
            "outline_names": self.outline_names,
            "least_areas": self.least_areas,
        }
        return {key: json.dumps(value) for key, value in values.items()}

    @classmethod
    def _parse(cls, properties: Mapping[str, str]) -> "Metadata":
        def value(key: str) -> Any:
            return json.loads(properties.get(key, "null"))

        names, words, normal = (
            value("class_names"),
            value("vocabulary") or [],
            value("normal_class"),
        )
        marks = value("training_marks") or ""
        number, outlined = (tuple(value(key) or ()) for key in ("number_names", "outline_names"))
        texts = [*names, *words, normal or "", marks, *number, *outlined]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("a class, a word or the marks are not text")
        rule = value("rule") and Rule.from_json(value("rule"), len(names))
        scale = Preprocessing.from_json(value("preprocessing"))
        usual = value("usual_pixels") and UsualPixels.from_json(value("usual_pixels"))
        above = None if value("defects_above") is None else float(value("defects_above"))
        heads = number, outlined, tuple(map(float, value("least_areas") or ()))[: len(outlined)]
        return cls(scale, tuple(names), tuple(words), normal, rule, marks, usual, above, *heads)

    @classmethod
    def from_properties(cls, properties: Mapping[str, str], name: str) -> "Metadata":
        """Read the `metadata_props` of the file `name`."""
        expected = f"Expected a model exported by keras-dgdn in {name}."
        if "dgdn_format" not in properties:
            raise InputError(f"{expected} Found an ONNX file without its metadata.")
        try:
            if (version := int(properties["dgdn_format"])) <= FORMAT_VERSION:
                return cls._parse(properties)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            raise ModelError(f"{expected} Found damaged metadata: {error}.") from None
        raise InputError(
            f"Expected ONNX format version {FORMAT_VERSION} or older in {name}. Found version "
            f"{version}: upgrade keras-dgdn or dgdn-runtime."
        )
