"""Puts the zoo into a wheel, except for the presets that are for research only.

Both packages' builds use this, each with its own `files`.
"""

import json
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Zoo(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It reads the checkout's.
            return
        root = Path(__file__).resolve().parent.parent
        listed = root / "zoo" / "research-only.json"
        left_out = json.loads(listed.read_bytes())
        paths = [path for name in self.config["files"] for path in root.glob(f"zoo/*/{name}")]
        for path in [listed, *paths]:
            if path.parent.name not in left_out:
                inside = f"dgdn_runtime/{path.relative_to(root).as_posix()}"
                build_data["force_include"][str(path)] = inside
