"""The cases as a pytest class."""

from pathlib import Path

import pytest

from lakemark.testing.backend import Backend, Unsupported
from lakemark.testing.case import Case
from lakemark.testing.cases import CASES
from lakemark.testing.trial import Trial


class Conformance:
    """Subclass it under a name that begins with `Test`, and give it a fixture named `backend`."""

    @pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
    def test(self, case: Case, backend: Backend, tmp_path: Path, request: pytest.FixtureRequest) -> None:
        trial = Trial(backend, tmp_path, case.mode)
        try:
            case.play(trial, *case.inputs)
        except Unsupported as lack:
            request.node.user_properties.append(("lacks", str(lack)))
            pytest.skip(f"{type(backend).__name__} has no {lack}")
        trial.check_at_rest()
