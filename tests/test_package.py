import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
CODE_SAMPLES = [
    pytest.param(code, id=f"{page}:{index}")
    for page in ("README.md", "docs/api.md")
    for index, code in enumerate(
        re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    )
]


def run_python(script, **options):
    """Run `script` in a subprocess, and return its stdout."""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("code", CODE_SAMPLES)
def test_documentation_sample_runs(code, capsys):
    exec(code, {})
    assert capsys.readouterr().out


def test_documentation_link_targets_exist():
    for page in [ROOT / "README.md", ROOT / "models/README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_library_changes_no_global_state_and_opens_no_socket():
    run_python("import streamqa; streamqa.Pipeline()")  # fills the model cache
    run_python("""
import logging, os, signal, sys, threading
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(1))
def get_global_state():
    limits = {name: value for name, value in os.environ.items() if "THREAD" in name}
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return logging.root.level, logging.root.handlers[:], handlers, threading.active_count(), limits
expected = get_global_state()
import streamqa
streamqa.classify("is it on")
assert not {"onnxruntime", "av", "samplerate"} & set(sys.modules)
streamqa.Pipeline().push(bytes(32000))
assert get_global_state() == expected
assert not {"torch", "sklearn", "scipy", "onnx", "streamqa.training"} & set(sys.modules)
""")


def test_words_without_audio_do_not_import_onnxruntime():
    run_python("""
import sys
from streamqa import Pipeline, PipelineConfig
from streamqa.pipeline import preload_models
for language in "en", "de":
    preload_models(config := PipelineConfig(asr=None, language=language), has_audio=False)
    pipeline = Pipeline.from_config(config)
    pipeline.push_transcript("is it on")
    assert pipeline.skip(3.2)[-1].p_end > 0
assert "onnxruntime" not in sys.modules
""")


def test_wheel_runs_demo_outside_checkout(tmp_path):
    script = f"from hatchling.build import build_wheel; print(build_wheel({str(tmp_path)!r}))"
    wheel_path = tmp_path / run_python(script, cwd=ROOT).strip()
    assert wheel_path.stat().st_size < 25_000_000
    zipfile.ZipFile(wheel_path).extractall(tmp_path)
    assert (tmp_path / "streamqa/weights/acoustic_encoder.onnx").exists()
    output = run_python(
        "import streamqa.cli; print(streamqa.cli.__file__); streamqa.cli.main(['demo'])",
        cwd=tmp_path,
    )
    assert output.startswith(str(tmp_path))
    assert "Do you want milk or sugar?" in output
    assert (tmp_path / "streamqa/server/demo/index.html").exists()
