"""Opening an ONNX graph in onnxruntime, so that it can read no other file."""

import threading
from typing import Any

from mi_dask.errors import InputError

_KEPT = 4  # sessions in a process
_LOADING = threading.Lock()
_SESSIONS: dict[str, Any] = {}


def open_session(graph: bytes | memoryview, key: str) -> Any:
    """Return a session that runs on the calling thread. `key` tells its graph from all others."""
    import onnxruntime

    with _LOADING:
        if key not in _SESSIONS:
            # Every tensor that lies elsewhere has this word, and searching for it is quick.
            if b"location" in (content := bytes(graph)) and _names_files(content):
                raise InputError("the network refers to other files. Save it as one ONNX file.")
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4
            session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            if len(_SESSIONS) == _KEPT:
                del _SESSIONS[next(iter(_SESSIONS))]
            _SESSIONS[key] = session
        return _SESSIONS[key]


def _names_files(content: bytes) -> bool:
    import onnx  # slow to import

    waiting: list[Any] = [onnx.ModelProto.FromString(content)]
    while waiting:
        if isinstance(message := waiting.pop(), onnx.TensorProto) and message.external_data:
            return True
        for field, value in message.ListFields():
            if field.message_type:
                waiting += [value] if hasattr(value, "ListFields") else value
    return False
