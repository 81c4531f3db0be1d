import io

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import soundfile

from streamqa.corpora.layouts import read_recordings
from streamqa.errors import InputError


def test_reader_finds_parquet_files_with_embedded_audio(tmp_path):
    soundfile.write(content := io.BytesIO(), np.full(80, 0.5), 8000, format="flac")
    row = {
        "id": "turn7",
        "language": "en",
        "audio": {"bytes": content.getvalue(), "path": "turn7.flac"},
        "silence_spans": [{"start": 1.0, "end": 1.5}, {"start": 2.0, "end": 3.0}],
    }
    (path := tmp_path / "en/validation.parquet").parent.mkdir()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), path)
    (recording,) = read_recordings(tmp_path, ["test"], "en")
    assert (recording.name, recording.turn_ends) == (f"{path}#turn7", (2,))
    assert recording.read_waveform().samples.tolist() == [0.5] * 80
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read_recordings(path, ["test"], "en")
