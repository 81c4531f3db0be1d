import subprocess
import sys

import numpy as np

from streamqa import Word, classify
from streamqa.models.base import UnitContext
from streamqa.models.serialization import load_model
from streamqa.prosody import Track


def test_paper_model_separates_questions_from_statements():
    assert classify("what do you think about it", model="paper").is_question
    assert not classify("i think that we should go", model="paper").is_question


def test_paper_model_ignores_punctuation():
    plain = classify("we tried it and then we left", model="paper")
    punctuated = classify("We tried it? And. Then we left?", model="paper")
    assert (punctuated.p_question, len(punctuated.units)) == (plain.p_question, len(plain.units))


def test_final_rise_increases_question_probability():
    model = load_model("paper")
    states = model.encode_words([Word(text) for text in "you have a bike".split()], None)

    def predict_p_question(final_f0):
        f0 = np.r_[np.full(60, 140), np.linspace(140, final_f0, 25)].astype(np.float32)
        prosody = Track(f0, np.ones_like(f0), np.ones_like(f0))
        return model.classify_question(states, UnitContext(prosody)).p_question

    assert predict_p_question(230) > predict_p_question(100)


def test_paper_model_imports_no_extra_or_training_code():
    script = "import sys, streamqa; streamqa.classify('is it', model='paper'); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "streamqa.papers.models.tree" in modules
    assert not modules & {"sklearn", "scipy", "kenlm", "torch", "streamqa.training"}
