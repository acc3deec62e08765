"""Write the presets' cards, their index and the table in docs/guides/zoo.md, from their files.

Usage: python -m benchmarks.zoo.cards

A card's text is under `card` in recipe.json, where {error:.2%} and the like stand for the figures
in results.json. A card without a `source` has no command, since this release cannot train it.
"""

import dataclasses
import json
import re
from pathlib import Path

from benchmarks.common import flags
from dgdn_runtime import presets
from dgdn_runtime.manifest import MANIFEST, Manifest
from dgdn_runtime.storage import replacing
from keras_dgdn.zoo.writing import README, card_page

ROOT = Path(__file__).resolve().parents[2]
_HEADER = "| Preset | Is | Test score | Published | Training | Size |\n" + "|---" * 6 + "|\n"


def describe(folder: Path) -> tuple[Manifest, str]:
    """A preset's manifest with its card, and its row of the table."""
    plan, results = (json.loads((folder / f"{n}.json").read_bytes()) for n in ("recipe", "results"))
    text = {topic: each.format(**results) for topic, each in plan["card"].items()}
    score, published = text["score"], text["published"]
    again = f"python -m benchmarks.zoo.preset {folder.name} {text.get('source')}"
    minutes = max(1, round(results["minutes"]))
    cost = f"{plan['recipe']['steps']:,} steps in {minutes} minute{'s' * (minutes != 1)}"
    card = {
        "title": folder.name,
        "summary": f"{text['summary']}: {score}.",
        "data": text["data"],
        "terms": text["terms"],
        "scores": f"{text['scores']} Published: {published}.",
        "cost": f"{cost} ({results['hardware']}). {text.get('cost', '')}".strip()
        + f"\n\n```sh\n{again}\n```" * ("source" in text),
        "limits": text["limits"],
    }
    manifest = dataclasses.replace(presets.read_manifest(folder), card=card)
    size = sum(file.bytes for file in manifest.files.values()) / 1e6
    link = f"[`{folder.name}`](../../zoo/{folder.name}/{README})"
    cells = link, text["summary"], score, published, cost, f"{size:.1f} MB"
    return manifest, f"| {' | '.join(cells)} |\n"


def pages() -> dict[Path, str]:
    """The text that each generated file should have."""
    folders = sorted((path.parent for path in ROOT.glob(f"zoo/*/{MANIFEST}")), key=lambda f: f.name)
    found: dict[Path, str] = {}
    rows = []
    for folder in folders:
        manifest, row = describe(folder)
        found |= {folder / MANIFEST: manifest.to_json(), folder / README: card_page(manifest)}
        rows.append(row)
    found[ROOT / "zoo" / presets.INDEX] = json.dumps([folder.name for folder in folders]) + "\n"
    page, table = ROOT / "docs" / "guides" / "zoo.md", _HEADER + "".join(rows)
    found[page] = re.sub(r"\| Preset \|.*\n(\|.*\n)*", lambda _: table, page.read_text("utf-8"))
    return found


def main() -> None:
    flags.parser(__doc__).parse_args()
    for path, content in pages().items():
        with replacing(path) as draft:
            draft.write_text(content, "utf-8", newline="\n")


if __name__ == "__main__":
    main()
