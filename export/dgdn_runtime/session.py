"""Opening an ONNX Runtime session on the device that was asked for, and on no other."""

import os
from typing import Any

from dgdn_runtime.errors import DeviceError, InputError

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
# ONNX Runtime's official builds report their use over the network, unless this is set as they load.
_QUIET = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1") == "1"


def _runtime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise DeviceError(
            f"ONNX Runtime cannot be imported ({error}). Install dgdn-runtime with its `cpu` or "
            "its `gpu` extra."
        ) from None
    if _QUIET:  # The program may have loaded it before this package.
        onnxruntime.disable_telemetry_events()
    return onnxruntime


def _session(graph: bytes, provider: Any, threads: int | None) -> Any:
    runtime = _runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 3
    # Threads that spin between batches would take the cores that decode the next batch.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = runtime.InferenceSession(graph, options, providers=[provider], enable_fallback=False)
    session.disable_fallback()  # Version 1.22 ignores that keyword, and would go on on the CPU.
    return session


def _cuda_session(graph: bytes, threads: int | None) -> Any:
    runtime = _runtime()
    if _CUDA not in runtime.get_available_providers():
        raise DeviceError(
            "CUDA was asked for, but the installed ONNX Runtime is built without it. Uninstall "
            "onnxruntime, then install onnxruntime-gpu[cuda,cudnn]."
        )
    runtime.preload_dlls()
    try:
        # TF32 keeps ten bits of each number, too few to agree with the CPU.
        session = _session(graph, (_CUDA, {"use_tf32": 0}), threads)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise DeviceError(f"CUDA was asked for, but it did not start: {error}") from None
    if device_of(session) != "cuda":
        raise DeviceError(
            "CUDA was asked for, but ONNX Runtime could not load its CUDA provider: the CUDA or "
            "cuDNN libraries that it was built for are missing. Install "
            "onnxruntime-gpu[cuda,cudnn]."
        )
    return session


def open_session(graph: bytes, name: str, device: str, threads: int | None) -> Any:
    """A session for the bytes of the file `name`."""
    if device not in ("cpu", "cuda"):
        raise InputError(f"Expected the device to be 'cpu' or 'cuda'. Found: {device!r}.")
    _runtime()
    try:
        # On the CPU first, so that a bad file is not reported as a bad GPU.
        session = _session(graph, _CPU, threads)
    except Exception as error:
        cause = str(error).rpartition(" : ")[2].strip()
        raise InputError(
            f"Expected an ONNX model in {name}. Found none that loads: {cause}"
        ) from None
    return session if device == "cpu" else _cuda_session(graph, threads)


def device_of(session: Any) -> str:
    """The device that `session` really runs on."""
    return "cuda" if session.get_providers()[0] == _CUDA else "cpu"
