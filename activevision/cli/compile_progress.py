"""The progress of kernel compilation: a status line on a terminal, and otherwise a few plain lines."""

import logging
from typing import TextIO


def show_compile_progress(stream: TextIO) -> None:
    """Write the compiler's log records to `stream` only."""
    logger = logging.getLogger("activevision.vision.jit")  # by name, because importing the module loads Numba
    logger.propagate = False
    logger.setLevel(logging.DEBUG if stream.isatty() else logging.INFO)
    logger.addHandler(_StatusLineHandler(stream) if stream.isatty() else logging.StreamHandler(stream))


class _StatusLineHandler(logging.StreamHandler[TextIO]):
    """Overwrites the previous status line with a record's `status_line`, or with its message if it has none."""

    terminator = ""
    _status_line = ""

    def format(self, record: logging.LogRecord) -> str:
        erasure = f"\r{' ' * len(self._status_line)}\r"
        self._status_line = getattr(record, "status_line", "")
        return erasure + getattr(record, "status_line", f"{record.getMessage()}\n")
