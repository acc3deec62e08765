"""Puts the zoo into a wheel. Both packages' builds use this, each with its own `files`."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Zoo(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # It reads the checkout's.
            return
        root = Path(__file__).resolve().parent.parent
        for pattern in self.config["files"]:
            for path in root.glob(f"zoo/*/{pattern}"):
                inside = f"dgdn_runtime/{path.relative_to(root).as_posix()}"
                build_data["force_include"][str(path)] = inside
