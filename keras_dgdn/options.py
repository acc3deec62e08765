"""The options of the commands, each declared once. Flags and keywords both come from here."""

import dataclasses
import functools
import inspect
import numbers
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from dgdn_runtime import InputError
from dgdn_runtime.decoding import READER
from keras_dgdn.checks import check_lengths, check_whole

Result = TypeVar("Result")
# Images may be resized to a longer side of at most this many pixels.
MAX_SIDE = 2048


def _option(explanation: str, typed: Any = str, default: Any = None, **flag: Any) -> Any:
    """Declare an option. `typed` is its type on the command line, and `flag` is for Typer."""
    return dataclasses.field(default=default, metadata={"help": explanation, "typed": typed} | flag)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What a caller asks for, checked before any image is read. What is not given is None."""

    captions: Any = _option(
        "A file of captions, or a folder with a .txt file for each image.", metavar="FILE"
    )
    masks: Any = _option(
        "A folder with a mask for some of the images, or a labelling tool's export. The model then "
        "gives outlines.",
        metavar="FOLDER",
    )
    number_column: str | None = _option(
        "The header of a table's counts or measurements. The model then gives a number.",
        metavar="NAME",
    )
    file_column: str | None = _option("The header of the table's file names, if it is unusual.")
    label_column: str | None = _option("The header of the table's labels, if it is unusual.")
    caption_column: str | None = _option("The header of the table's captions, if it is unusual.")
    group_column: str | None = _option("The header of groups that stay on one side of a split.")
    multi_label: bool = _option("An image may have several labels, or none.", bool, False)
    labels_from_names: bool = _option(
        "Take each label from the file's name, before its number, as in cat.12.jpg.", bool, False
    )
    exclude: Any = _option(
        "A pattern such as *.png for files or folders to leave out. There may be several.",
        list[str],
        metavar="GLOB",
    )
    encoding: str | None = _option(
        "The code page of a table that is not Unicode, such as cp1251.", metavar="NAME"
    )
    validation: float | None = _option(
        "The share of the labels to hold out. By default it is a fifth, if there are enough and "
        "the run does not cross-validate.",
        float,
        metavar="SHARE",
    )
    size: int | None = _option(
        "The longer side to resize files to. By default it is 224 on a backbone, or twice that "
        "where small defects need it, and up to 64 from scratch.",
        int,
        min=1,
        max=MAX_SIDE,
    )
    region: Any = _option(
        "A picture that is white where the images count. The model stores it, and sees no other "
        "place.",
        metavar="MASK.png",
    )
    seed: int = _option("Fixes every random choice.", int, 0, min=0)
    backbone: Any = _option(
        "The pretrained network to build on, as a name or a path, or none for no network. By "
        "default it is hf://facebook/dinov2-small, for images of more than 40 pixels a side.",
        metavar="NAME",
    )
    steps: int | None = _option(
        "The number of gradient steps. By default it follows the data.", int
    )
    minutes: float | None = _option("The time for gradient steps, instead of their number.", float)
    augment: Any = _option(
        "What leaves a label unchanged. The default, upright, never mirrors.",
        Literal["upright", "photo", "overhead", "none"],
    )
    recipe: Any = _option("How to train.", Literal["default", "paper", "vae-d"])
    architecture: str | None = _option("The network, such as '30@8/3, 80@6'.")
    head: str | None = _option("The classifier. By default it is svm.", Literal["svm", "softmax"])
    cell: str | None = _option("The caption head. By default it is gru.", Literal["gru", "lstm"])
    two_step: bool = _option("Train on the images first, then only the caption head.", bool, False)
    start_from: Any = _option(
        "A .keras file or a preset, whose weights a new classifier starts from.", metavar="MODEL"
    )
    compare: bool = _option(
        "Also train without the unlabeled images, and say what they were worth.", bool, False
    )
    cross_validate: bool | None = _option(
        "Whether to judge a classifier by hiding its labels in turn. That is the default on a "
        "backbone. From scratch it trains three more models.",
        bool,
    )
    recall: Any = _option(
        "The share of a class to find, as in defect=0.95. There may be one for each class.",
        list[str],
        metavar="CLASS=SHARE",
    )
    max_error: Any = _option("The error that the sure answers must keep to.", metavar="SHARE")
    false_alarms: Any = _option(
        "The share of images like the training set that may be flagged as novel.", metavar="SHARE"
    )
    cluster: str | None = _option(
        "The address of a Dask cluster, whose workers then share the work on the images.",
        metavar="ADDRESS",
    )
    overwrite: bool = _option("Replace an earlier run. Files that no run wrote stay.", bool, False)
    verbose: bool = _option("Also show each term of the objective.", bool, False)

    # A run works these out for itself. It may be solved in closed form, and it may go on with a
    # run of an earlier release, which had other rules for reading files.
    solved: bool = False
    resumes_older_run: bool = False
    windows: bool = True
    reader: int = READER

    def __post_init__(self) -> None:
        check_whole(self.seed, "seed", 0)
        check_lengths(steps=self.steps, minutes=self.minutes)
        if not isinstance(self.validation, numbers.Real | None):
            raise InputError(f"Expected `validation` to be a share. Found: {self.validation!r}.")
        asked = self.given("masks", "number_column")
        others = self.given("captions", "label_column", "multi_label", "labels_from_names")
        if asked and len(both := [*asked, *others]) > 1:
            raise InputError(f"Expected only one of {' and '.join(map(flag, both))}.")
        if self.start_from and (self.recipe or self.architecture) and not self.resumes_older_run:
            raise InputError("Expected no --recipe or --architecture: --start-from brings its own.")

    def given(self, *names: str) -> dict[str, Any]:
        """Give those of these options that differ from their defaults."""
        values = {name: getattr(self, name) for name in names}
        return {name: each for name, each in values.items() if each is not FIELDS[name].default}


FIELDS = {field.name: field for field in dataclasses.fields(Options)}
TABLE = ("file_column", "label_column", "multi_label", "labels_from_names", "exclude", "encoding")
GROUPED_TABLE = (*TABLE, "group_column")
CAPTIONS = ("captions", "caption_column")
TARGETS = (*CAPTIONS, "masks", "number_column")
READING = (*GROUPED_TABLE, *TARGETS, "validation", "size", "region", "seed", "backbone")
PROMISES = ("recall", "max_error", "false_alarms")
NETWORK = ("recipe", "architecture", "augment", "head", "cell", "two_step")
RUNNING = ("steps", "minutes", "start_from", "overwrite", "verbose")


def flag(name: str) -> str:
    """Spell an option as the command line does."""
    return "--" + name.replace("_", "-")


def with_keywords(function: Callable[..., Any], added: Sequence[inspect.Parameter]) -> None:
    """Let a function's signature show these keywords, in place of its last parameter."""
    own = inspect.signature(function)
    parameters = [*list(own.parameters.values())[:-1], *added]
    function.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]


def takes(*names: str) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Give a function these options as keywords. It gets them in its last parameter, `options`.

    Its docstring gains a line under `Args:` for each option that it does not explain itself.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def called(*arguments: Any, **keywords: Any) -> Result:
            given = {name: keywords.pop(name) for name in names if name in keywords}
            return function(*arguments, **keywords, options=Options(**given))

        by_name, fields = inspect.Parameter.KEYWORD_ONLY, [FIELDS[name] for name in names]
        keywords = [
            inspect.Parameter(field.name, by_name, default=field.default, annotation=field.type)
            for field in fields
        ]
        with_keywords(called, keywords)
        text = inspect.getdoc(function) or ""
        lines = (f"{f.name}: {f.metadata['help']}" for f in fields if f" {f.name}: " not in text)
        indents = {"initial_indent": " " * 4, "subsequent_indent": " " * 8}
        arguments, _, raises = text.partition("\n\nRaises:")
        explained = [arguments, *(textwrap.fill(line, 96, **indents) for line in lines)]  # type: ignore[arg-type]
        called.__doc__ = "\n".join(explained) + (raises and f"\n\nRaises:{raises}")
        called.option_names = names  # type: ignore[attr-defined]
        return called

    return decorate
