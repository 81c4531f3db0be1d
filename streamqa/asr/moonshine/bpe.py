"""Encodes text as Moonshine's SentencePiece BPE tokens."""

from collections.abc import Mapping
from itertools import pairwise

WORD_START = "▁"


def encode_word(word: str, id_by_piece: Mapping[str, int]) -> list[int]:
    """Return the token IDs of `word`, which has no whitespace, at the start of a word.

    The vocabulary is in merge order, so the adjacent pair with the lowest merged ID merges first.
    A character that is not in the vocabulary is encoded as its UTF-8 bytes.
    """
    pieces = [WORD_START, *word]
    while merges := [
        (id_by_piece[left + right], index)
        for index, (left, right) in enumerate(pairwise(pieces))
        if left + right in id_by_piece
    ]:
        _, index = min(merges)
        pieces[index : index + 2] = [pieces[index] + pieces[index + 1]]
    token_ids = []
    for piece in pieces:
        if piece in id_by_piece:
            token_ids.append(id_by_piece[piece])
        else:
            token_ids += [id_by_piece[f"<0x{byte:02X}>"] for byte in piece.encode(errors="ignore")]
    return token_ids
