"""Install outside the checkout and run: the demo from a wheel and from git, and the runtime alone.

It installs what is committed, and needs git and a package index.
"""

import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

from benchmarks.common import flags

ROOT = Path(__file__).resolve().parents[2]
SERVE = (
    "import dgdn_runtime, importlib.util as u;"
    "assert not any(map(u.find_spec, ['keras', 'tensorflow', 'keras_dgdn']));"
    "print(dgdn_runtime.load('git-run/model.onnx').predict('git-run/demo.png'));"
    "print(dgdn_runtime.load('mnist-100').predict('git-run/demo.png'))"
)


def install(folder: Path, *requirements: object) -> Path:
    """A fresh environment's folder of programs."""
    venv.create(folder, with_pip=True)
    programs = folder / ("Scripts" if sys.platform == "win32" else "bin")
    subprocess.run(
        [programs / "pip", "install", "-q", "--no-compile", *map(str, requirements)], check=True
    )
    return programs


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("--git-steps", help="shorten the second demo to this many steps")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), f"git+{ROOT.as_uri()}"
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, url], check=True
        )
        (wheel,) = folder.glob("*.whl")
        shorter = ["--steps", options.git_steps] if options.git_steps else []
        for kind, requirement, more in (("wheel", wheel, []), ("git", url, shorter)):
            programs, started = install(folder / kind, requirement), time.perf_counter()
            subprocess.run(
                [programs / "dgdn", "demo", "--out", f"{kind}-run", *more], cwd=folder, check=True
            )
            print(f"from {kind}: the demo took {time.perf_counter() - started:.0f} s", flush=True)
            subprocess.run([programs / "dgdn", "zoo", "get", "mnist-100"], cwd=folder, check=True)
        programs = install(folder / "runtime", f"{url}#subdirectory=export", "onnxruntime")
        subprocess.run([programs / "python", "-c", SERVE], cwd=folder, check=True)


if __name__ == "__main__":
    main()
