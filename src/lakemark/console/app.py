"""The console's addresses."""

import mimetypes
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from lakemark.console.access import Gate, is_token
from lakemark.console.api.calls import Calls, routes
from lakemark.console.api.editor import EditorApi
from lakemark.console.api.syncs import SyncsApi
from lakemark.console.api.tables import TablesApi
from lakemark.console.board import Board
from lakemark.console.metrics import Metrics
from lakemark.scheduling.scheduler import Scheduler

_STATIC = Path(__file__).with_name("static")


def make_app(scheduler: Scheduler, token: str) -> ASGIApp:
    board = Board(scheduler)
    syncs, tables, editor = SyncsApi(scheduler, board), TablesApi(scheduler, board), EditorApi(scheduler)
    reading: Calls = {
        "overview": syncs.overview,
        "sync": syncs.sync,
        "sync/log": syncs.log,
        "sync/plan": syncs.plan,
        "sync/watermarks": syncs.watermarks,
        "table": tables.table,
        "table/rows": tables.rows,
        "table/history": tables.history,
        "table/rollback": tables.rollback_preview,
        "editor": editor.open,
        "editor/objects": editor.objects,
    }
    posting: Calls = {
        "sync/run": syncs.run,
        "sync/stop": syncs.stop,
        "sync/watermark/set": syncs.set_watermark,
        "sync/watermark/reset": syncs.reset_watermark,
        "table/activate": tables.activate,
        "table/rollback": tables.rollback,
        "editor/check": editor.check,
        "editor/columns": editor.columns,
        "editor/preview": editor.preview,
        "editor/save": editor.save,
    }

    def page(request: Request) -> Response:
        # Without the token the page asks for it, unless the browser remembers it.
        signed_in = is_token(request.query_params.get("token", ""), token)
        return FileResponse(_STATIC / "index.html", 200 if signed_in else 401)

    # Windows may have `.js` on record as plain text, which no browser runs as a module.
    mimetypes.add_type("text/javascript", ".js")
    app = Starlette(
        routes=[
            Route("/", page),
            Route("/metrics", Metrics(scheduler, board).respond),
            Mount("/static", StaticFiles(directory=_STATIC)),
            *routes("GET", reading, scheduler),
            *routes("POST", posting, scheduler),
        ]
    )
    return Gate(app, token)
