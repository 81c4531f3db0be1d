"""Reads key presses from the terminal without blocking."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def open_keyboard() -> Iterator[Callable[[], str] | None]:
    """Yield a function that returns the keys pressed since its last call, without echo.

    It is None unless stdin is a terminal and this process is in its foreground.
    """
    if not os.isatty(0):
        yield None
    elif sys.platform == "win32":
        import msvcrt

        yield lambda: msvcrt.getwch() if msvcrt.kbhit() else ""
    elif not _is_in_foreground():
        yield None
    else:
        import select
        import termios
        import tty

        def read_keys() -> str:
            has_keys = is_open and _is_in_foreground() and select.select([0], [], [], 0)[0]
            return os.read(0, 64).decode(errors="ignore") if has_keys else ""

        attributes, is_open = termios.tcgetattr(0), True
        try:
            tty.setcbreak(0)
            yield read_keys
        finally:
            is_open = False
            if _is_in_foreground():
                termios.tcsetattr(0, termios.TCSAFLUSH, attributes)


def _is_in_foreground() -> bool:
    """A background process that reads or configures its terminal is stopped by a signal."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # not the controlling terminal, or one that has hung up
        return False
