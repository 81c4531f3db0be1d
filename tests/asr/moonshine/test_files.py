import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from streamqa import Pipeline, StreamQAError
from streamqa.asr.moonshine import files as moonshine_files


def test_concurrent_first_runs_work_offline_and_corrupt_cache_is_rebuilt(command, tmp_path):
    moonshine_files.download_moonshine()
    env = os.environ | {"HF_ENDPOINT": "http://127.0.0.1:9", "STREAMQA_CACHE": str(tmp_path)}
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: command("listen", "-", env=env), range(2)))
    assert [result.returncode for result in results] == [0, 0]
    (graph_path,) = tmp_path.glob("*/step.onnx")
    graph_path.write_bytes(b"truncated")
    assert command("listen", "-", env=env).returncode == 0
    assert graph_path.stat().st_size > 1e6


def test_model_loads_with_unwritable_cache(command, tmp_path):
    (tmp_path / "file").touch()
    env = os.environ | {"STREAMQA_CACHE": str(tmp_path / "file/cache")}
    assert command("listen", "-", env=env).returncode == 0


def test_download_failure_is_reported_without_traceback(command, tmp_path):
    result = command(
        "demo",
        env=os.environ
        | {"HF_HOME": str(tmp_path), "STREAMQA_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"},
    )
    assert result.returncode == 1
    assert "cannot download" in result.error
    assert "Traceback" not in result.error


def test_invalid_model_directory_error_names_directory(tmp_path):
    with pytest.raises(StreamQAError, match=tmp_path.name):
        Pipeline(asr_model=tmp_path)


def corrupt_weights(content):
    """Zero some weights. The result has the same length and is still a valid graph."""
    return content[:9_000_000] + bytes(1000) + content[9_001_000:]


@pytest.fixture
def hub(tmp_path):
    """A mock Hugging Face hub. It passes Moonshine's graphs through `hub.transform_response`."""
    source_directory = moonshine_files.download_moonshine()

    class HubRequestHandler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            _, revision, name = self.path.partition(f"{moonshine_files.REVISION}/")
            content = (source_directory / name).read_bytes() if revision else b""
            self.send_response(200 if revision else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("X-Repo-Commit", moonshine_files.REVISION)
            self.end_headers()
            return content

        def do_GET(self):
            content = self.do_HEAD()
            self.wfile.write(
                hub.transform_response(content) if self.path.endswith(".onnx") else content
            )

    with HTTPServer(("127.0.0.1", 0), HubRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub_variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "10",
        }
        caches = {"HF_HUB_CACHE": str(tmp_path / "hub"), "STREAMQA_CACHE": str(tmp_path / "cache")}
        hub = SimpleNamespace(env=os.environ | hub_variables | caches)
        yield hub
        server.shutdown()


def test_corrupt_weights_are_rejected_and_replaced(command, hub, tmp_path):
    hub.transform_response = corrupt_weights
    result = command("listen", "-", env=hub.env)
    assert (result.returncode, "failed its checksum" in result.error) == (1, True)

    hub.transform_response = bytes
    assert command("listen", "-", env=hub.env).returncode == 0

    (graph_path,) = tmp_path.glob(f"cache/*/{moonshine_files.DECODER_FILE_NAME}")
    graph_path.write_bytes(corrupt_weights(original := graph_path.read_bytes()))
    assert command("listen", "-", env=hub.env).returncode == 0
    assert graph_path.read_bytes() == original
