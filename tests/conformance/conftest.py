import os

import pytest


@pytest.fixture(autouse=True)
def unsynced_disk(monkeypatch):
    """These thousands of runs test killed processes and not power cuts, so they need not wait for the disk."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
