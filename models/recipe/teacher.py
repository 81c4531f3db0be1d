"""A pretrained encoder, fine-tuned to predict whether a unit is a question, and its kind.

It labels unpunctuated text, labels the kinds in written text, and supplies the student's initial
embeddings.
"""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from streamqa.corpora.streams import ReferenceUnit
from streamqa.events import KINDS
from streamqa.text.tokenizer import normalize_token
from streamqa.utils.arrays import FloatArray
from streamqa.utils.progress import show_progress

_ENCODER_NAME = "sentence-transformers/all-MiniLM-L6-v2"
_ENCODER_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

_BATCH_SIZE = 32
# To save time, it trains on these fractions of the statements and of the questions.
_SPOKEN_SAMPLING_RATES, _WRITTEN_SAMPLING_RATES = (0.08, 0.7), (0.4, 0.7)
_HEAD_WORD_COUNT, _TAIL_WORD_COUNT = 13, 7  # the middle of a long unit is the least informative
_IGNORE_INDEX = -100  # the default of `cross_entropy`


def build_teacher_input(unit: ReferenceUnit) -> str:
    """Return the unit's normalized text, without the middle of a long one."""
    tokens = [normalize_token(word.text) for word in unit.words]
    return " ".join(tokens[:_HEAD_WORD_COUNT] + tokens[_HEAD_WORD_COUNT:][-_TAIL_WORD_COUNT:])


class Teacher(torch.nn.Module):
    """The encoder, with a linear head on its first and mean hidden states."""

    def __init__(self) -> None:
        super().__init__()
        self.tokenizer: Any = AutoTokenizer.from_pretrained(
            _ENCODER_NAME, revision=_ENCODER_REVISION
        )
        self.encoder: Any = AutoModel.from_pretrained(_ENCODER_NAME, revision=_ENCODER_REVISION)
        self.encoder.embeddings.requires_grad_(False)
        self.head = torch.nn.Linear(2 * self.encoder.config.hidden_size, 1 + len(KINDS))

    def forward(self, texts: Sequence[str]) -> torch.Tensor:
        """Return the question logit and the kind logits, with shape (texts, 1 + len(KINDS))."""
        batch = self.tokenizer(list(texts), padding=True, return_tensors="pt")
        states = self.encoder(**batch).last_hidden_state
        mask = batch["attention_mask"][..., None]
        logits: torch.Tensor = self.head(
            torch.cat([states[:, 0], (states * mask).sum(1) / mask.sum(1)], dim=1)
        )
        return logits

    def fit(
        self, spoken_units: Sequence[ReferenceUnit], written_units: Sequence[ReferenceUnit]
    ) -> None:
        """Fine-tune for one epoch on a sample of the labeled units."""
        rng = random.Random(0)
        units = [
            unit for unit in spoken_units if rng.random() < _SPOKEN_SAMPLING_RATES[unit.is_question]
        ]
        units += [
            unit
            for unit in written_units
            if rng.random() < _WRITTEN_SAMPLING_RATES[unit.is_question]
        ]
        units = [unit for unit in units if unit.is_scored]
        units.sort(key=lambda unit: len(build_teacher_input(unit).split()) + 2 * rng.random())
        batches = [
            units[offset : offset + _BATCH_SIZE] for offset in range(0, len(units), _BATCH_SIZE)
        ]
        rng.shuffle(batches)
        optimizer = torch.optim.AdamW(self.parameters(), fused=True)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 1.5e-4, total_steps=len(batches), pct_start=0.06, anneal_strategy="linear"
        )
        self.eval()  # one epoch does not overfit, and dropout is slow on a CPU
        for batch in show_progress(batches, "Teacher"):
            logits = self([build_teacher_input(unit) for unit in batch])
            loss = functional.binary_cross_entropy_with_logits(
                logits[:, 0], torch.tensor([float(unit.is_question) for unit in batch])
            )
            kinds = torch.tensor(
                [KINDS.index(unit.kind) if unit.kind else _IGNORE_INDEX for unit in batch]
            )
            loss += functional.cross_entropy(logits[:, 1:], kinds, reduction="sum") / len(batch)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimizer.step()
            scheduler.step()

    @torch.inference_mode()
    def predict_probabilities(self, units: Sequence[ReferenceUnit]) -> dict[str, list[float]]:
        """Return the probability of a question and then of each kind, by teacher input."""
        texts = sorted(
            {build_teacher_input(unit) for unit in units},
            key=lambda text: (len(text.split()), text),
        )
        probabilities: dict[str, list[float]] = {}
        for offset in show_progress(range(0, len(texts), _BATCH_SIZE), "Labeling"):
            logits = self(batch := texts[offset : offset + _BATCH_SIZE])
            rows = torch.cat([logits[:, :1].sigmoid(), logits[:, 1:].softmax(1)], dim=1)
            probabilities.update(zip(batch, rows.tolist(), strict=True))
        return probabilities

    def get_words(self) -> list[str]:
        """Return the alphabetic words of the tokenizer by ID, which follows frequency."""
        pieces = sorted(self.tokenizer.vocab, key=self.tokenizer.vocab.get)
        return [piece for piece in pieces if piece.isascii() and piece.isalpha()]

    def embed_words(self, words: Sequence[str]) -> FloatArray:
        """Return the mean of each word's subword embeddings, with shape (words, hidden size)."""
        table = self.encoder.embeddings.word_embeddings.weight.detach().numpy()
        subword_ids = self.tokenizer(list(words), add_special_tokens=False)["input_ids"]
        return np.stack(
            [table[ids or [self.tokenizer.unk_token_id]].mean(0) for ids in subword_ids]
        )
