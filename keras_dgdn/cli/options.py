"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dgdn.data.shapes import DEFAULT_SIDE, MAX_SIDE

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A .keras file, an .onnx file or a preset.")
]
KerasModel = Annotated[str, typer.Argument(metavar="MODEL", help="A .keras file or a preset.")]
Images = Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder or an .npz file.")]
AnyImages = Annotated[
    list[Path], typer.Argument(metavar="IMAGES...", help="Image files, folders or .npz files.")
]
Device = Annotated[str, typer.Option(help="Where an ONNX file runs: cpu or cuda.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="Fixes every random choice.")]
Run = Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")]
Novelty = Annotated[
    bool, typer.Option("--novelty", help="Add how unlike the training set each image is.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
Labels = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A table of files and labels. Else each folder is a class."),
]
Captions = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A file of captions, or a folder with a .txt for each image."
    ),
]
Backbone = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="A pretrained network to build on, such as hf://facebook/dinov2-small, or its path.",
    ),
]
Steps = Annotated[
    int | None, typer.Option(help="The run's length. By default, it follows the data.")
]
Verbose = Annotated[bool, typer.Option("--verbose", help="Also show each term of the objective.")]
Minutes = Annotated[float | None, typer.Option(help="The run's length as a time.")]
LocalBackbone = Annotated[
    str | None, typer.Option(metavar="PATH", help="A local copy of the model's backbone.")
]
Beam = Annotated[
    int | None, typer.Option(help="The width of the search for a caption; 1 is greedy.")
]
CaptionColumn = Annotated[str | None, typer.Option(help="The header of the table's captions.")]
FileColumn = Annotated[str | None, typer.Option(help="The header of the table's file names.")]
LabelColumn = Annotated[str | None, typer.Option(help="The header of the table's labels.")]
GroupColumn = Annotated[
    str | None, typer.Option(help="The header of groups that stay on one side of the split.")
]
Validation = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE", help="The share of the labels to hold out. By default 0.2, or none."
    ),
]
MultiLabel = Annotated[
    bool, typer.Option("--multi-label", help="An image may have several labels.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Leave out files or folders like this. It can be repeated."),
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="The table's code page, such as cp1251.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free port is taken.")]
Recall = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS=SHARE", help="Find this share of a class. Repeat it for another."),
]
MaxError = Annotated[
    str | None,
    typer.Option(metavar="SHARE", help="Call only answers that keep to this error sure."),
]
FalseAlarms = Annotated[
    str | None,
    typer.Option(metavar="SHARE", help="Flag at most this share of usual images as novel."),
]
Size = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=MAX_SIDE,
        help=f"The longer side to resize to. By default up to {DEFAULT_SIDE}; 224 on a backbone.",
    ),
]
