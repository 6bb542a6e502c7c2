"""Makes a web call of a plain function: its annotations check the arguments, and its errors become messages."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError, validate_call
from pydantic_core import from_json, to_json, to_jsonable_python
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from lakemark.console.editing.variables import concealer
from lakemark.errors import ConfigError, LakemarkError
from lakemark.scheduling.scheduler import Scheduler

log = logging.getLogger(__name__)

Calls = Mapping[str, Callable[..., Any]]

#: The fields whose text may quote the configuration.
_MESSAGES = {"error", "problem", "warnings", "log", "queries", "window", "reason", "writes"}


def routes(method: str, calls: Calls, scheduler: Scheduler) -> list[Route]:
    return [
        Route(f"/api/{path}", _endpoint(validate_call(call), scheduler), methods=[method])
        for path, call in calls.items()
    ]


def _endpoint(call: Callable[..., Any], scheduler: Scheduler) -> Callable[[Request], Any]:
    def answer(given: bytes | dict[str, str]) -> Response:
        try:
            status, value = 200, call(**_arguments(given))
        except ValidationError as error:
            first = error.errors()[0]
            status, value = 400, {"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}
        except LakemarkError as error:
            status, value = 400 if isinstance(error, ConfigError) else 409, {"error": str(error)}
        except Exception as error:
            log.exception("The console met an unexpected fault.")
            status, value = (
                500,
                {"error": f"Unexpected {type(error).__name__}. The server's output says more."},
            )
        value = _concealed(to_jsonable_python(value), concealer(scheduler.project.path))
        return Response(to_json(value), status, media_type="application/json")

    async def endpoint(request: Request) -> Response:
        given = await request.body() if request.method == "POST" else dict(request.query_params)
        return await run_in_threadpool(answer, given)

    return endpoint


def _arguments(given: bytes | dict[str, str]) -> dict[str, Any]:
    try:
        arguments = from_json(given) if isinstance(given, bytes) else given
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ConfigError("The request is not a JSON object.")
    return arguments


def _concealed(value: Any, conceal: Callable[[str], str], is_message: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _concealed(item, conceal, key in _MESSAGES) for key, item in value.items()}
    if isinstance(value, list):
        return [_concealed(item, conceal, is_message) for item in value]
    return conceal(value) if is_message and isinstance(value, str) else value
