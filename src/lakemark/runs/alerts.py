"""`on_failure`: tells a webhook or a command that a run has failed."""

import json
import os
import subprocess
from dataclasses import asdict
from pathlib import Path

from lakemark.results import RunResult

_PATIENCE = 30


def alert(target: str, result: RunResult, folder: Path) -> str | None:
    """Returns what went wrong, if anything. The target is not named, since a webhook's address is a secret."""
    if target.startswith(("http://", "https://")):
        import httpx

        try:
            # Chat services show the `text` field.
            reply = httpx.post(target, json={"text": result.error, **asdict(result)}, timeout=_PATIENCE)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            return f"The `on_failure` webhook could not be called ({type(error).__name__})."
        return (
            None
            if reply.is_success
            else f"The `on_failure` webhook answered with status {reply.status_code}."
        )
    # The error holds text from the source, so it travels beside the command and never inside it.
    variables = {"LAKEMARK_SYNC": result.sync, "LAKEMARK_ERROR": (result.error or "").replace("\0", "")}
    try:
        done = subprocess.run(
            target,
            shell=True,
            input=json.dumps(asdict(result)).encode(),
            # A pipe would be held open by whatever the command leaves running.
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=os.environ | variables,
            timeout=_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The `on_failure` command did not finish ({type(error).__name__})."
    return f"The `on_failure` command ended with status {done.returncode}." if done.returncode else None
