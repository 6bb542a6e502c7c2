"""Masking, hashing and encrypting. All three give equal results for equal values, so no change is logged."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from lakemark.errors import ConfigError
from lakemark.frozen import frozen

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV


@frozen
class Protector:
    secret: bytes = field(default=b"", repr=False)

    def derived(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, f"lakemark:{purpose}".encode(), "sha512")

    def protect(self, values: pa.ChunkedArray, method: str) -> pa.ChunkedArray:
        if method == "mask":
            is_bytes = pa.types.is_binary(values.type)
            return pc.binary_repeat(
                "*", pc.binary_length(values) if is_bytes else pc.utf8_length(_text(values))
            )
        if pa.types.is_decimal(values.type) and values.type.scale:
            # Equal numbers must hash alike in every table, whatever the scale of their column.
            values = pc.replace_substring_regex(_text(values), r"\.0*$|(\.\d*[1-9])0+$", r"\1")
        if method == "hash":
            return _each_distinct(values, lambda value: hmac.digest(self.secret, value, "sha256").hex())
        cipher = self._cipher()
        # SIV takes no empty message, hence the leading byte.
        return _each_distinct(values, lambda value: b64encode(cipher.encrypt(b"\1" + value, None)).decode())

    def decrypt(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        from cryptography.exceptions import InvalidTag

        if not self.secret:
            raise ConfigError("`decrypt` needs the secret.", "Set `protect_key` in the configuration.")
        cipher = self._cipher()
        try:
            return _each_distinct(
                values,
                lambda value: cipher.decrypt(b64decode(value), None)[1:].decode(errors="backslashreplace"),
            )
        except (InvalidTag, ValueError):
            raise ConfigError(
                "A value cannot be decrypted.",
                "Check the column, and that `protect_key` is the one it was stored with.",
            ) from None

    def _cipher(self) -> "AESSIV":
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        return AESSIV(self.derived("encrypt"))


def _text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(pa.string())


def _each_distinct(values: pa.ChunkedArray, function: Callable[[bytes], str]) -> pa.ChunkedArray:
    if not pa.types.is_binary(values.type):
        values = _text(values).cast(pa.binary())
    distinct = values.unique().drop_null()
    return pa.array(map(function, distinct.to_pylist()), pa.string()).take(pc.index_in(values, distinct))
