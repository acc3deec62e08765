"""Load-test the server on this computer: its speed, and its memory under large files.

Usage: python -m benchmarks.speed.server MODEL.onnx
"""

import collections
import http.client
import io
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
from PIL import Image

from benchmarks.common import flags


def encoded(image: Image.Image, kind: str) -> bytes:
    """The bytes of a file."""
    image.save(file := io.BytesIO(), kind)
    return file.getvalue()


def post(port: int, body: bytes) -> tuple[int, float]:
    """The status and the seconds of one request."""
    connection, started = http.client.HTTPConnection("127.0.0.1", port), time.perf_counter()
    try:
        connection.request("POST", "/predict", body)
        return connection.getresponse().status, time.perf_counter() - started
    finally:
        connection.close()


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("model", help="an ONNX file")
    model = parser.parse_args().model
    noise = np.random.default_rng(0).integers(0, 256, (3000, 3000, 3), "uint8")
    cases = {
        "224×224 JPEG": (encoded(Image.fromarray(noise[:224, :224]), "JPEG"), 2000),
        "25-megapixel PNG with alpha": (encoded(Image.new("RGBA", (5000, 5000)), "PNG"), 32),
        "225-megapixel PNG": (encoded(Image.new("LA", (15_000, 15_000)), "PNG"), 64),
        "27 MB BMP": (encoded(Image.fromarray(noise), "BMP"), 128),
    }
    command = [sys.executable, "-m", "dgdn_runtime", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            port = int(server.stdout.readline().rpartition(":")[2])
            for name, (body, count) in cases.items():
                peak, started = 0, time.perf_counter()
                with ThreadPoolExecutor(32) as clients:
                    calls = [clients.submit(post, port, body) for _ in range(count)]
                    while not all(call.done() for call in calls):
                        peak = max(peak, psutil.Process(server.pid).memory_info().rss)
                        time.sleep(0.01)
                statuses, seconds = zip(*(call.result() for call in calls), strict=True)
                print(
                    f"{name}: {count / (time.perf_counter() - started):.1f} a second, 95% within "
                    f"{np.quantile(seconds, 0.95):.2f} s, at most {peak / 1e6:.0f} MB, statuses "
                    f"{dict(collections.Counter(statuses))}"
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
