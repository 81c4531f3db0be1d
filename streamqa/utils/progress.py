"""Progress bars, on stderr and only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")


def show_progress(
    items: Iterable[_Item], description: str, total: int | None = None
) -> Iterable[_Item]:
    """Wrap `items` in a progress bar. `total` is their count, if they have no `len`."""
    bar: Iterable[_Item] = tqdm(items, description, total, leave=False, disable=None)
    return bar
