"""`train`, `eval`, `tree` and `papers`, on tiny Italian corpora and synthesized calls."""

import json
import subprocess
import sys

import numpy as np
import pytest

from streamqa import Pipeline, StreamQAError, Word, classify
from streamqa.cli import main
from streamqa.models.base import UnitContext
from streamqa.models.serialization import load_model, save_model
from streamqa.prosody import track
from tests.training.tiny_calls import write_calls
from tests.training.tiny_corpora import CLAUSES, generate_glide, write_ami, write_clips, write_text


@pytest.fixture
def run_cli(capsys):
    """Return a function that runs a command and gives its JSON lines, or stderr on failure."""

    def run_command(*arguments, expected_status=0):
        assert main([*map(str, arguments), "--json"]) == expected_status
        stdout, stderr = capsys.readouterr()
        return stderr if expected_status else [json.loads(line) for line in stdout.splitlines()]

    return run_command


@pytest.fixture
def text_path(tmp_path):
    return write_text(tmp_path / "italiano.txt")


@pytest.fixture(scope="module")
def clips_directory(tmp_path_factory):
    return write_clips(tmp_path_factory.mktemp("clips"))


@pytest.fixture(scope="module")
def calls_directory(tmp_path_factory, speak):
    return write_calls(tmp_path_factory.mktemp("calls"), speak)


def find_endpoint_changes(model):
    """Return the names of the weights and of the fusions that differ from the default model's."""
    base = load_model().endpoint_model
    return (
        {
            name
            for name, array in base.weights.items()
            if not np.allclose(array, model.weights[name])
        },
        {name for name, fusion in base.fusions.items() if fusion != model.fusions[name]},
    )


@pytest.mark.parametrize(
    "options",
    [
        "--method stumps",
        "--method stumps --window 2+3",
        "--method lm --segmenter trigram",
        "--epochs 5",
    ],
)
def test_train_produces_model_that_classifies_timed_words(run_cli, text_path, tmp_path, options):
    model_path, words_path = tmp_path / "model", tmp_path / "words.json"
    run_cli("train", text_path, "-o", model_path, *options.split())
    tokens = "anna parte oggi perché marco lavora lunedì".split()
    records = [
        {"word": token, "start": index / 4, "end": (index + 1) / 4}
        for index, token in enumerate(tokens)
    ]
    words_path.write_text(json.dumps(records))
    events = run_cli("analyze", "--words", words_path, "--model", model_path)
    units = [event for event in events if event["type"] == "unit"]
    assert [(unit["text"], unit["is_question"]) for unit in units] == [
        ("anna parte oggi", False),
        ("perché marco lavora lunedì", True),
    ]


def test_fine_tuning_extends_base_vocabulary(run_cli, text_path, tmp_path):
    run_cli("train", text_path, "-o", tmp_path / "model", "--from", "default", "--epochs", 1)
    base_tokens, tuned_tokens = (
        load_model(spec).network.vocabulary.tokens for spec in ("default", tmp_path / "model")
    )
    assert tuned_tokens[: len(base_tokens)] == base_tokens
    assert "perché" in tuned_tokens[len(base_tokens) :]
    assert load_model(tmp_path / "model").language == "en"


@pytest.mark.parametrize("options", ["--method stumps", "--method lm", "--epochs 5"])
def test_model_of_other_language_has_no_english_respellings(run_cli, tmp_path, options):
    """English respells both "er" and "eh" as "uh", which would remove the only cue."""
    lines = [line for clause in CLAUSES for line in (f"{clause} er.", f"{clause} eh?")]
    text_path, model_path = write_text(tmp_path / "a.txt", lines), tmp_path / "model"
    run_cli("train", text_path, "-o", model_path, "--language", "de", *options.split())
    assert load_model(model_path).language == "de"
    turns = [classify(f"{CLAUSES[0]} {word}", model=model_path) for word in ("er", "eh")]
    assert [turn.is_question for turn in turns] == [False, True]
    assert run_cli("eval", text_path, "--model", model_path)
    with pytest.raises(StreamQAError, match="language 'de'"):
        Pipeline(asr=None, model=model_path)


def test_fine_tuning_on_timed_corpus_changes_language(run_cli, tmp_path):
    write_ami(corpus := tmp_path / "ami")
    text_path, model_path = write_text(tmp_path / "a.txt", ["Er kommt."] * 2), tmp_path / "model"
    options = "--from default --epochs 1 --language de".split()
    run_cli("train", corpus, text_path, "-o", model_path, *options)
    model = load_model(model_path)
    er_state, uh_state = (model.encode_words([Word(text)], None)[0] for text in ("er", "uh"))
    assert (model.language, load_model().language) == ("de", "en")
    assert er_state.outputs != uh_state.outputs
    assert run_cli("eval", corpus, "--model", model_path)


def test_other_language_requires_clip_transcripts(run_cli, clips_directory, tmp_path):
    manifest = write_text(tmp_path / "a.csv", ["file,label", f"{clips_directory}/0.wav,question"])
    assert "text column" in run_cli(
        "train", manifest, "-o", tmp_path / "model", "--language", "it", expected_status=1
    )


def test_calls_train_only_endpoint_model_without_torch(calls_directory, tmp_path):
    code = "import sys; from streamqa.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    arguments = "train", calls_directory, "-o", tmp_path / "model"
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, timeout=120)
    model = load_model(tmp_path / "model")
    weights, fusions = find_endpoint_changes(model.endpoint_model)
    assert {name.partition("_")[0] for name in weights} == {"acoustic", "recognizer"}
    assert {"acoustic", "acoustic+english", "recognizer+english"} <= fusions
    assert model.language == "en"
    text = "it is late are you coming"
    assert classify(text, model=model) == classify(text)


def test_calls_of_other_language_train_acoustic_head_without_moonshine(
    run_cli, calls_directory, tmp_path, monkeypatch, speak
):
    monkeypatch.setitem(sys.modules, "streamqa.asr.moonshine.stream", None)
    run_cli("train", calls_directory, "-o", tmp_path / "model", "--language", "de")
    model = load_model(tmp_path / "model")
    weights, fusions = find_endpoint_changes(model.base.endpoint_model)
    assert {name.partition("_")[0] for name in weights} == {"acoustic"}
    assert (fusions, model.language) == ({"acoustic"}, "de")
    questions = []
    for spec in "default", model:
        pipeline = Pipeline(asr=None, model=spec, language="de")
        events = pipeline.push(speak("Is it on?")) + pipeline.push_transcript("Kommt er?")
        (turn,) = (e for e in events + pipeline.skip(4) if e.type == "turn")
        questions.append(turn.p_question)
    assert questions[0] == pytest.approx(questions[1], abs=1e-3)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("italiano.txt", "other corpora first"),
        ("--epochs 1", "only the endpoint model"),
        ("--method stumps", "only the endpoint model"),
        ("--from paper", "no endpoint model"),
        ("--from it --language de", "is for language 'it'"),
        ("--from unrecorded --language de", "records no language"),
    ],
)
def test_train_on_calls_rejects_incompatible_options(
    run_cli, calls_directory, text_path, monkeypatch, options, expected_message
):
    monkeypatch.chdir(text_path.parent)
    for name, language in ("it", "it"), ("unrecorded", None):
        if name in options.split():
            save_model(load_model().copy_with_language(language), name)
    assert expected_message in run_cli(
        "train", calls_directory, *options.split(), "-o", "model", expected_status=1
    )


@pytest.mark.parametrize(
    ("recording_count", "expected_message"), [(1, "at least 2 recordings"), (2, "add more calls")]
)
def test_train_reports_too_few_calls(run_cli, tmp_path, speak, recording_count, expected_message):
    write_calls(tmp_path, speak, recording_count, turn_count=2)
    assert expected_message in run_cli("train", tmp_path, "-o", tmp_path / "m", expected_status=1)


@pytest.mark.parametrize(
    "options", ["gmm", "mlp --pitch world", "mlp+lm", "stumps+acoustics --from paper"]
)
def test_acoustic_methods_use_intonation(run_cli, clips_directory, tmp_path, options):
    run_cli(
        "train",
        clips_directory,
        "-o",
        tmp_path / "model",
        "--rounds",
        5,
        "--method",
        *options.split(),
    )
    model = load_model(tmp_path / "model")
    states = model.encode_words([Word(token) for token in CLAUSES[0].split()], None)
    rising, falling = (track(generate_glide(end_f0), 8000) for end_f0 in (222, 108))
    predictions = [
        model.classify_question(states, UnitContext(prosody)) for prosody in (rising, falling)
    ]
    assert [prediction.is_question for prediction in predictions] == [True, False]
    assert 0 < classify(CLAUSES[0], model=model).p_question < 1


def test_train_is_deterministic_and_requires_overwrite_flag(run_cli, text_path, tmp_path):
    command = "train", text_path, "-o", tmp_path / "model", "--method", "stumps"
    run_cli(*command)
    first_tree = run_cli("tree", "--model", tmp_path / "model")
    assert "exists" in run_cli(*command, expected_status=1)
    run_cli(*command, "--overwrite")
    assert run_cli("tree", "--model", tmp_path / "model") == first_tree


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--method gmm", "needs an audio manifest"),
        ("--window 3+1", "--method stumps"),
        ("--method stumps --window 3", "LEFT+RIGHT"),
        ("--method stumps --segmenter trigram --replicas 2", "--segmenter tree"),
        ("--from paper", "no network"),
        ("--method stumps --from paper", "adds audio"),
        ("--method gmm --from paper --language it", "is for language 'en'"),
        ("--language italiano", "BCP 47"),
    ],
)
def test_train_rejects_incompatible_options(
    run_cli, text_path, tmp_path, options, expected_message
):
    assert expected_message in run_cli(
        "train", text_path, "-o", tmp_path / "model", *options.split(), expected_status=1
    )
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("options", ["--epochs 1", "--method stumps"])
@pytest.mark.parametrize(("punctuation", "expected_counts"), [(".", "0 and 17"), ("", "0 and 0")])
def test_train_requires_both_classes(run_cli, tmp_path, options, punctuation, expected_counts):
    text_path = write_text(tmp_path / "a.txt", [clause + punctuation for clause in CLAUSES])
    assert expected_counts in run_cli(
        "train", text_path, "-o", tmp_path / "model", *options.split(), expected_status=1
    )


def test_train_reports_corpus_without_train_or_dev_split(
    run_cli, text_path, clips_directory, tmp_path
):
    test_only_manifest = write_text(
        tmp_path / "a.csv", ["file,split", f"{clips_directory / '0.wav'},test"]
    )
    assert "a.csv: the train and dev splits are both empty" in run_cli(
        "train", text_path, test_only_manifest, "-o", tmp_path / "m", expected_status=1
    )


def test_train_and_eval_report_missing_clip_before_reading_audio(run_cli, text_path, tmp_path):
    rows = ["file,label", f"{text_path.name},question", "gone.wav,statement"]
    manifest = write_text(tmp_path / "a.csv", rows)
    assert "gone.wav" in run_cli("train", manifest, "-o", tmp_path / "model", expected_status=1)
    assert "gone.wav" in run_cli("eval", manifest, expected_status=1)


def test_train_prints_path_for_file_named_like_shipped_model(run_cli, text_path, monkeypatch):
    monkeypatch.chdir(text_path.parent)
    (saved,) = run_cli("train", text_path, "-o", "default", "--method", "stumps")
    assert run_cli("tree", "--model", saved["model"])


@pytest.mark.parametrize(
    ("package", "options", "extra"),
    [("kenlm", "--method lm", "kenlm"), ("pyworld", "--method gmm --pitch world", "world")],
)
def test_train_reports_extra_for_missing_package(
    run_cli, clips_directory, monkeypatch, package, options, extra
):
    monkeypatch.setitem(sys.modules, package, None)
    error = run_cli(
        "train",
        clips_directory,
        "-o",
        clips_directory / "model",
        "--rounds",
        1,
        *options.split(),
        expected_status=1,
    )
    assert error.startswith(f"streamqa: this needs {package};")
    assert error.endswith(f'pip install ".[{extra}]"\n')


def test_eval_scores_trained_model(run_cli, text_path, tmp_path):
    run_cli("train", text_path, "-o", tmp_path / "model", "--method", "stumps")
    lines = run_cli("eval", text_path, "--model", tmp_path / "model")
    metrics = {line["name"]: line["value"] for line in lines}
    assert metrics["question F1"] == metrics["question AUC"] == 1
    assert "not a corpus directory" in run_cli(
        "eval", tmp_path, "--model", "paper", expected_status=1
    )


def test_eval_omits_f1_and_auc_without_questions(run_cli, tmp_path):
    text_path = write_text(tmp_path / "a.txt", [f"{clause}." for clause in CLAUSES])
    names = " ".join(line["name"] for line in run_cli("eval", text_path))
    assert "balanced accuracy" in names
    assert "F1" not in names
    assert "AUC" not in names


@pytest.mark.parametrize("has_kenlm", [True, False])
def test_papers_outputs_every_table_and_figure(
    run_cli, text_path, clips_directory, monkeypatch, has_kenlm
):
    if not has_kenlm:
        monkeypatch.setitem(sys.modules, "kenlm", None)
    figure_path = text_path.with_suffix(".svg")
    paths = [text_path, clips_directory] if has_kenlm else [text_path]
    rows = run_cli("papers", *paths, "--partitions", 1, "--no-recogniser", "--figure", figure_path)
    methods = {row["method"] for row in rows if "accuracy" in row}
    assert len(methods) == (6 if has_kenlm else 1)
    assert sum(row["table"].startswith("Boundaries") for row in rows) == 10 + has_kenlm
    assert "Word error rate" in figure_path.read_text("utf-8")
