"""The life of the process: a quick start, an exit status for every way to end, and no traceback."""

import atexit
import gc
import io
import os
import signal
import socket
import sys
import threading
import time
from typing import NoReturn, TextIO

from lakemark.errors import LakemarkError
from lakemark.redaction import redact

#: A run may be killed at any point, so a stop waits no longer than this for reads to wind down.
_GRACE_SECONDS = 3
_STOPPED = "Stopped. What was committed stays, and the next run goes on from there."


class _StopSignals:
    def __init__(self) -> None:
        self.status = 0
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGTERM, self._stop)
        # Python's handler has to wait while a driver does, so a thread of its own keeps the deadline.
        self._heard, self._told = socket.socketpair()
        self._told.setblocking(False)
        signal.set_wakeup_fd(self._told.fileno())
        threading.Thread(target=self._keep_deadline, daemon=True).start()

    def _stop(self, number: int, _: object) -> None:
        if self.status:
            self.leave()
        self.status = 128 + number
        raise KeyboardInterrupt

    def _keep_deadline(self) -> None:
        for number in iter(lambda: self._heard.recv(1)[0], None):
            if signal.getsignal(number) == self._stop:
                time.sleep(_GRACE_SECONDS)
                self.status = 128 + number
                self.leave()

    def leave(self) -> NoReturn:
        try:
            show_cursor = "\x1b[?25h\r" if os.isatty(2) else ""
            os.write(2, f"{show_cursor}{_STOPPED}\n".encode())
        finally:
            os._exit(self.status)


def main() -> NoReturn:
    signals, status = _StopSignals(), 1
    # This runs after the libraries' own clean-up, and spares the interpreter taking every module apart.
    atexit.register(lambda: os._exit(status))
    # Imports make many objects and no garbage; rows live in Arrow buffers, which the collector does not see.
    gc.set_threshold(500_000)
    # NumPy would start a thread for each core, for linear algebra that Lakemark never does.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's allocator would hand each freed batch back to the system, and fault the same pages in for the next.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "250")
    # pydantic would read every installed package's metadata, in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "true")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from lakemark.cli.app import app

        app(prog_name="lakemark")
    except BaseException as ending:
        if signals.status:
            signals.leave()
        status = _report(ending)
    if not _flushed(sys.stdout):
        status = status or 1
    _flushed(sys.stderr)
    sys.exit(status)


def _report(ending: BaseException) -> int:
    if isinstance(ending, SystemExit):
        return int(ending.code or 0)
    if os.environ.get("LAKEMARK_TRACEBACK"):
        import traceback

        sys.stderr.write(redact("".join(traceback.format_exception(ending))))
    from lakemark.cli.output import complain

    if isinstance(ending, LakemarkError):
        complain(str(ending))
        return ending.exit_status
    if isinstance(ending, OSError):
        complain(f"{ending.strerror or ending}{f': {ending.filename}' if ending.filename else ''}.")
    else:
        complain(
            f"Lakemark met an unexpected {type(ending).__name__}: {ending}\n"
            "Run it again with LAKEMARK_TRACEBACK=1, and report what it prints."
        )
    return 1


def _flushed(stream: TextIO | None) -> bool:
    """False if the reader has gone or the disk is full."""
    try:
        if stream:
            stream.flush()
    except OSError:
        return False
    return True
