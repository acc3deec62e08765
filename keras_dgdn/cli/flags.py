"""Arguments and flags that several commands take, and the flags of the declared options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from keras_dgdn import options

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A .keras file, an .onnx file or a preset.")
]
KerasModel = Annotated[str, typer.Argument(metavar="MODEL", help="A .keras file or a preset.")]
Folder = Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder or an .npz file.")]
Folders = Annotated[
    list[Path], typer.Argument(metavar="IMAGES...", help="One or more folders, or an .npz file.")
]
AnyImages = Annotated[
    list[Path], typer.Argument(metavar="IMAGES...", help="Image files, folders or .npz files.")
]
Device = Annotated[str, typer.Option(help="Where an ONNX file runs: cpu or cuda.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Run = Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")]
Novelty = Annotated[
    bool, typer.Option("--novelty", help="Add how unlike the training set each image is.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
Labels = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="A table of labels, or a labelling tool's export. Else each folder is a class.",
    ),
]
Tables = Annotated[
    list[Path] | None,
    typer.Option(
        "--labels",
        metavar="FILE",
        help="A table of files and labels, or a labelling tool's export, for each of the IMAGES "
        "that has one. Else each folder is a class.",
    ),
]
LOCAL_BACKBONE = "A local copy of the model's backbone."
LocalBackbone = Annotated[str | None, typer.Option(metavar="PATH", help=LOCAL_BACKBONE)]
Beam = Annotated[
    int | None, typer.Option(help="The width of the search for a caption; 1 is greedy.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free port is taken.")]


def _flag(name: str, explanation: str | None) -> inspect.Parameter:
    field = options.FIELDS[name]
    settings = dict(field.metadata) | ({"help": explanation} if explanation else {})
    typed = settings.pop("typed")
    # A switch that is off by default has no form that turns it off.
    spelled = [options.flag(name)] * (field.default is False)
    annotation = Annotated[typed | None, typer.Option(*spelled, **settings)]  # type: ignore[valid-type]
    by_name = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, by_name, default=field.default, annotation=annotation)


def adding(*names: str, **explanations: str) -> Callable[[Callable[..., None]], Any]:
    """Give a command a flag for each of these options, which it gets in its `**keywords`.

    An option that means something else in this command is given its own explanation.
    """

    def decorate(command: Callable[..., None]) -> Any:
        options.with_keywords(command, [_flag(name, explanations.get(name)) for name in names])
        return command

    return decorate


def of(function: Any, **explanations: str) -> Callable[[Callable[..., None]], Any]:
    """Give a command a flag for each option that this function takes."""
    return adding(*function.option_names, **explanations)
