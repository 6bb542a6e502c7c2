"""Keeps secrets out of messages, logs and run records."""

import re
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "***"
_URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)\S*@")
_secrets: set[str] = set()


def register_secret(secret: str) -> None:
    """Hide `secret`, plain or URL-encoded, in everything that passes through `redact` from now on."""
    forms = {secret, unquote(secret), quote(secret, safe=""), quote_plus(secret)}
    _secrets.update(form for form in forms if form.strip())


def known_secrets() -> frozenset[str]:
    """For a worker process, which has to hide them too."""
    return frozenset(_secrets)


def redact(text: str) -> str:
    # A file's name may hold bytes that are no text.
    text = text.encode(errors="backslashreplace").decode()
    for secret in sorted((each for each in tuple(_secrets) if each in text), key=len, reverse=True):
        # A short secret hidden inside other words would garble them, and give itself away.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, HIDDEN, text)
    return _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text)
