"""`dgdn zoo`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from dgdn_runtime import presets
from dgdn_runtime.manifest import KERAS, ONNX
from keras_dgdn.checks import refuse_idle
from keras_dgdn.cli import console, flags, repeats
from keras_dgdn.using.opening import open_keras
from keras_dgdn.zoo import writing as folders

zoo = typer.Typer(help="List and fetch trained models.", no_args_is_help=True)


@zoo.command("list")
def list_presets(as_json: flags.Json = False) -> None:
    """List the presets: the package's own, or those at DGDN_ZOO."""
    rows = []
    for name in presets.names():
        manifest = (preset := presets.named(name)).manifest
        size = sum(file.bytes for file in manifest.files.values())
        facts = {"model": manifest.model, "backbone": manifest.backbone, "card": manifest.card}
        rows.append({"name": name, "bytes": size, "research_only": preset.for_research} | facts)
        if not as_json:
            summary = manifest.card.get("summary", "") + " For research only." * preset.for_research
            print(f"{name:<14}{size / 1e6:5.1f} MB  {presets.one_line(summary)}")
    if as_json:
        print(json.dumps(rows))


@zoo.command(cls=repeats.Command)
def get(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name, a folder or an address.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also copy the preset to this folder.")
    ] = None,
    overwrite: flags.Overwrite = False,
    backbone: flags.LocalBackbone = None,
) -> None:
    """Fetch and check a preset, and print where its files are.

    For a preset on a backbone, this also fetches the backbone and exports the ONNX file.
    """
    refuse_idle(overwrite and not out, "--overwrite", "without --out")
    preset = presets.find(name)
    refuse_idle(backbone and not preset.manifest.backbone, "--backbone", "for a preset without one")
    if out:
        folders.check_free(out, overwrite, "--overwrite")
    files = {KERAS: preset.file(KERAS), ONNX: preset.onnx() or preset.local_export}
    if not files[ONNX].exists():
        console.say(presets.one_line(f"Exporting the preset with {preset.manifest.backbone}."))
        folders.export(open_keras(files[KERAS], backbone), files[ONNX])
    if out:
        folders.write(out, preset.manifest, files)
        files = {each: out / each for each in files}
    if preset.terms and not preset.for_research:  # Finding such a preset has shown them.
        console.say(preset.terms)
    print(*files.values(), sep="\n")
