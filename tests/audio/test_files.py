import av
import numpy as np
import pytest
import soundfile

from streamqa import StreamQAError, analyze
from streamqa.audio import files

QUESTION = "Is the kitchen still open?"
NOISE = np.random.default_rng(0).normal(0, 0.1, 4 * 48_000).astype(np.float32)


def analyze_turns(path):
    return [(event.text, event.is_question) for event in analyze(path) if event.type == "turn"]


def encode_file(path, samples, codec, sample_rate=48_000, layout="mono", **options):
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = 48_000, 0
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=sample_rate, layout=layout)
        container.mux(stream.encode(frame) + stream.encode(None))
    return path.read_bytes()


def read_duration(path):
    samples, sample_rate = files.read_audio(path)
    return len(samples) / sample_rate


@pytest.mark.parametrize(
    ("name", "sample_rate", "subtype"),
    [
        ("mu.wav", 8_000, "ULAW"),
        ("a.wav", 8_000, "ALAW"),
        ("eight.wav", 22_050, "PCM_U8"),
        ("Café au lait.WAV", 192_000, "PCM_24"),
        ("wide.wav", 44_100, "PCM_32"),
        ("float.wav", 48_000, "FLOAT"),
        ("a.flac", 96_000, "PCM_16"),
        ("a.ogg", 32_000, "VORBIS"),
        ("a.mp3", 44_100, "MPEG_LAYER_III"),
    ],
)
def test_analyze_decodes_common_formats(tmp_path, speak, name, sample_rate, subtype):
    soundfile.write(tmp_path / name, speak(QUESTION, rate=sample_rate), sample_rate, subtype)
    assert analyze_turns(tmp_path / name) == [(QUESTION, True)]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus"), ("a.opus", "libopus")]
)
def test_analyze_decodes_phone_and_browser_formats(tmp_path, speak, name, codec):
    encode_file(tmp_path / name, speak(QUESTION, rate=48_000), codec)
    assert analyze_turns(tmp_path / name) == [(QUESTION, True)]


DEGRADATIONS = {
    "very quiet": lambda x: x / 100,
    "clipped": lambda x: np.clip(x * 6, -1, 1),
    "DC offset": lambda x: x + 0.3,
    "long leading silence": lambda x: np.pad(x, (40 * 16_000, 0)),
    "dead channel": lambda x: np.column_stack([0 * x, x]),
    "inverted channel": lambda x: np.column_stack([x, -x]),
    "six channels": lambda x: np.column_stack([0 * x, 0 * x, x, 0 * x, x / 2, 0 * x]),
}


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_analyze_transcribes_degraded_audio(tmp_path, speak, degradation):
    soundfile.write(path := tmp_path / "a.wav", DEGRADATIONS[degradation](speak(QUESTION)), 16_000)
    assert analyze_turns(path) == [(QUESTION, True)]


def test_analyze_accepts_non_utf8_tags(tmp_path, speak):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 16_000, 1) as file:
        file.title = "cafe"
        file.write(speak(QUESTION))
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert analyze_turns(path) == [(QUESTION, True)]


@pytest.mark.parametrize("offsets", [[4], [40], [4, 40]])
@pytest.mark.parametrize(
    "length", [0, 1000, 2 * len(NOISE) + 44, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]
)
def test_read_audio_ignores_wrong_wav_length(tmp_path, offsets, length):
    soundfile.write(path := tmp_path / "a.wav", NOISE, 48_000)
    expected, data = files.read_audio(path)[0], bytearray(path.read_bytes())
    for offset in offsets:
        data[offset : offset + 4] = length.to_bytes(4, "little")
    path.write_bytes(data)
    assert np.array_equal(files.read_audio(path)[0], expected)


def test_read_audio_reads_concatenated_wavs(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", NOISE, 48_000)
    path.write_bytes(2 * path.read_bytes())
    assert read_duration(path) == pytest.approx(8, abs=0.01)


def test_read_audio_accepts_gsm_padding_byte(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", NOISE[: 25 * 320], 8000, "GSM610")
    header, _, samples = path.read_bytes().partition(b"data")
    path.write_bytes(header + b"data" + (25 * 65 + 1).to_bytes(4, "little") + samples[4:])
    assert read_duration(path) == 1


def test_read_audio_skips_trailing_wav_tags(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 48_000, 1, "FLOAT") as file:
        file.write(NOISE)
        file.comment = "Recorded in the kitchen"
    assert b"kitchen" in path.read_bytes()[-50:]
    assert np.array_equal(files.read_audio(path)[0], NOISE)


@pytest.mark.parametrize("trailer", [bytes(3000), b"APETAGEX" + bytes(24), b"TAG" + bytes(125)])
def test_read_audio_skips_trailing_mp3_tags_and_padding(tmp_path, trailer):
    path = tmp_path / "a.mp3"
    path.write_bytes(encode_file(path, NOISE, "libmp3lame") + trailer)
    assert read_duration(path) == pytest.approx(4, abs=0.1)


def test_read_audio_handles_format_change_in_concatenated_mp3s(tmp_path):
    path = tmp_path / "a.mp3"
    parts = (
        encode_file(path, NOISE, "libmp3lame", *audio_format)
        for audio_format in [(), (22_050, "stereo")]
    )
    path.write_bytes(b"".join(parts))
    assert read_duration(path) == pytest.approx(8, abs=0.2)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.wav", "pcm_s16le", {}),
        ("a.wav", "pcm_mulaw", {}),
        ("a.aiff", "pcm_s16be", {}),
        ("a.flac", "flac", {}),
        ("a.mp3", "libmp3lame", {}),
        ("a.ogg", "libopus", {}),
        ("a.webm", "libopus", {}),
        ("a.m4a", "aac", {}),
        ("a.m4a", "aac", {"movflags": "faststart"}),
    ],
)
def test_read_audio_reports_only_truncated_files(tmp_path, name, codec, options):
    content = encode_file(path := tmp_path / name, NOISE, codec, **options)
    assert read_duration(path) == pytest.approx(4, abs=0.1)
    path.write_bytes(content[: len(content) * 3 // 5])
    with pytest.raises(StreamQAError, match=f"{name}: .*truncated"):
        read_duration(path)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.webm", "libopus", {"live": "1"}),
        ("a.webm", "pcm_f32le", {"live": "1"}),
        ("a.mp3", "libmp3lame", {"write_xing": "0"}),
        ("a.aac", "aac", {}),
    ],
)
def test_read_audio_accepts_file_without_duration(tmp_path, name, codec, options):
    """Silence at the start makes FFmpeg's estimate of the duration far too long."""
    encoded_path = tmp_path / name.replace("webm", "mkv")  # browsers also record PCM in WebM
    encode_file(encoded_path, np.pad(NOISE, (4 * 48_000, 0)), codec, **options)
    assert read_duration(encoded_path.rename(tmp_path / name)) == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize(
    ("samples", "sample_rate", "message"),
    [
        (NOISE * 32768, 48_000, "divide by 32768"),
        (NOISE * np.nan, 48_000, "NaN"),
        (NOISE, 384_000, "192000 Hz"),
        (NOISE.reshape(-1, 100), 48_000, "the maximum is 64"),
        (NOISE[:0], 48_000, "no audio"),
    ],
)
def test_invalid_samples_error_names_file(tmp_path, samples, sample_rate, message):
    soundfile.write(path := tmp_path / "bad.wav", samples, sample_rate, "FLOAT")
    with pytest.raises(StreamQAError, match=rf"bad\.wav: .*{message}"):
        analyze_turns(path)


def test_read_audio_limits_sample_count(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_IN_MEMORY_SAMPLES", 8_000 * 120)
    soundfile.write(path := tmp_path / "long.flac", np.zeros(8_000 * 121), 8_000)
    with pytest.raises(StreamQAError, match=r"long\.flac: .*2 minutes"):
        files.read_audio(path)


@pytest.mark.parametrize(
    ("content", "message"), [(None, "No such file"), (b"", "empty"), (b"hello " * 99, "not audio")]
)
def test_unreadable_file_error_names_file_and_cause(tmp_path, content, message):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(StreamQAError, match=rf"bad\.wav: .*{message}"):
        analyze_turns(tmp_path / "bad.wav")


@pytest.mark.parametrize("name", ["cut.flac", "cut.wav"])
def test_analyze_yields_turns_before_truncation_error(tmp_path, speak, name):
    soundfile.write(path := tmp_path / name, speak(QUESTION, 3.2, *[QUESTION] * 4), 16_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    turn_texts = []
    with pytest.raises(StreamQAError, match=f"{name}: .*truncated after"):
        for event in analyze(path):
            turn_texts += [event.text] if event.type == "turn" else []
    assert turn_texts[0] == QUESTION


def test_analyze_does_not_follow_playlist(tmp_path, speak):
    soundfile.write(tmp_path / "other.wav", speak(QUESTION), 16_000)
    (path := tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(StreamQAError, match=r"list\.wav"):
        analyze_turns(path)


def test_read_audio_accepts_str_path(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.zeros(800), 8000)
    samples, sample_rate = files.read_audio(str(path))
    assert (len(samples), sample_rate) == (800, 8000)
    with pytest.raises(StreamQAError, match=r"missing\.wav"):
        files.read_audio(str(tmp_path / "missing.wav"))
