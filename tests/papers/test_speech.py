import numpy as np
import pytest
import soundfile

from streamqa.corpora.calls import Interval
from streamqa.errors import InputError
from streamqa.papers.experiments import speech
from streamqa.papers.models.acoustics import ACOUSTIC_FEATURE_NAMES
from tests.papers.tiny_harper_valley import TURNS_PER_SIDE, write_harper_valley
from tests.training.tiny_corpora import CLAUSES, write_clips


def test_call_corpus_separates_dev_speakers(tmp_path):
    corpus = speech.read_call_corpus(write_harper_valley(tmp_path))
    assert {utterance.speaker for utterance in corpus.utterances} == {"0", "1", "2", "4"}
    assert {utterance.speaker for utterance in corpus.dev_utterances} == {"3", "5"}
    assert len(corpus.utterances) == 4 * TURNS_PER_SIDE
    assert [utterance.text for utterance in corpus.utterances[1:3]] == CLAUSES[:2]


def test_call_features_come_from_each_turn(tmp_path):
    utterances = speech.read_call_corpus(write_harper_valley(tmp_path)).dev_utterances
    silence = utterances[0]._replace(interval=Interval(0, 1))
    voiced, examples_by_tracker = speech.build_paired_examples([silence, *utterances], ["own"])
    assert voiced == utterances
    for features, is_question in examples_by_tracker["own"]:
        assert (features.acoustics[ACOUSTIC_FEATURE_NAMES.index("a_1")] > 0) == is_question


def test_call_corpus_requires_question_labels(tmp_path):
    (write_harper_valley(tmp_path) / "question_labels.tsv").unlink()
    with pytest.raises(InputError, match=r"question_labels\.tsv"):
        speech.read_call_corpus(tmp_path)


def test_manifest_without_splits_has_no_dev_clips(tmp_path):
    corpus = speech.read_clip_corpus([write_clips(tmp_path, CLAUSES[:2])])
    assert (len(corpus.utterances), corpus.dev_utterances) == (4, [])


def test_transcripts_follow_intervals_and_input_order(tmp_path, speak):
    first, second = speak(0.3, "Good morning.", 0.3), speak(0.3, "Thank you.", 0.3)
    soundfile.write(tmp_path / "a.wav", second, 16000)
    soundfile.write(tmp_path / "b.wav", np.r_[first, second], 16000)
    utterances = [
        speech.Utterance(tmp_path / "b.wav", "", False, Interval(0, len(first) / 16000)),
        speech.Utterance(tmp_path / "a.wav", "", False),
    ]
    assert speech.transcribe_utterances(utterances) == [["good", "morning"], ["thank", "you"]]
