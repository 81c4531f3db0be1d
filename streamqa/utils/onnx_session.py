"""Single-threaded ONNX Runtime sessions, with telemetry disabled."""

import os
from pathlib import Path
from typing import Any

# Read once, on import. The host application may have imported it already, hence the call too.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()


def create_onnx_session(model_path: Path) -> Any:
    """Return a CPU `onnxruntime.InferenceSession` for the graph at `model_path`."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # parallelism is across streams, not within operators
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would cache an allocation plan per input length
    # On x86 without VNNI, u8 x s8 products saturate at 16 bits. This selects the exact u8 x u8
    # kernels on those processors, and has no effect on others.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])
