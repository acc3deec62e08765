"""What a server on this computer does with slow clients and odd files, and when it is stopped."""

import contextlib
import io
import signal
import socket
import subprocess
import sys
import time

import httpx
import numpy as np
import pytest
import tifffile
from PIL import Image

# This model takes as many seconds as its image's first pixel says.
SLOW = """
import sys, time, dgdn_runtime
from dgdn_runtime import connections, door
connections.HEADER_SECONDS, connections._STOP_SECONDS, door._LAST_SECONDS = 1, 0.5, 0.5
served = dgdn_runtime.load(sys.argv[1])
compute = served.compute
served.compute = lambda x: (time.sleep(int(x.flat[0]) % 255), compute(x))[1]
dgdn_runtime.serve(served, port=0)
"""


@pytest.fixture
def server(run):
    command = [sys.executable, "-c", SLOW, run / "model.onnx"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.address = process.stdout.readline().strip()
        httpx.get(f"{process.address}/health", trust_env=False, timeout=60)
        yield process
        process.kill()


def png(size=(12, 12), tone=0):
    Image.new("L", size, tone).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@contextlib.contextmanager
def sending(server, length=None, body=b""):
    end = b"" if length is None else b"Content-Length: %d\r\n\r\n" % length
    with socket.create_connection(("127.0.0.1", int(server.address.split(":")[2])), 20) as own:
        own.sendall(b"POST /predict HTTP/1.1\r\nHost: own\r\n" + end + body)
        yield own


def test_what_is_past_a_limit_is_refused_unread(server):
    with tifffile.TiffWriter(pages := io.BytesIO()) as writer:
        for _ in range(1001):
            writer.write(np.zeros((8, 8), "uint8"), metadata=None)
    for content, word in ((pages.getvalue(), "pages"), (png((70_000, 1)), "sides")):
        answer = httpx.post(f"{server.address}/predict", content=content, trust_env=False)
        assert (answer.status_code, word in answer.text) == (413, True)
    with sending(server, 10**9) as declared, sending(server) as silent:
        assert declared.recv(12) == b"HTTP/1.1 413"
        assert silent.recv(12) == b""


def test_a_stopped_server_finishes_a_request_or_asks_for_it_again(server):
    slow = png(tone=3)
    with sending(server, len(slow), slow) as computed, sending(server, 100) as uploading:
        time.sleep(1)
        server.send_signal(signal.SIGTERM)
        assert uploading.recv(12) == b"HTTP/1.1 503"
        assert computed.recv(12) == b"HTTP/1.1 200"
    server.wait(20)
