"""The HTTP API: every module of `routes`, under /v1."""

import importlib
import pkgutil

from fastapi import FastAPI

from landlordd.engine.engine import Engine
from landlordd.server import routes
from landlordd.server.context import Process
from landlordd.server.errors import add_error_handlers
from landlordd.server.routes import monitoring
from landlordd.spec.api import Refusal
from landlordd.spec.version import __version__


def create_app(engine: Engine, process: Process) -> FastAPI:
    app = FastAPI(
        title="Landlord",
        version=__version__,
        description="The daemon's API, on a Unix socket. The caller is the user on the other end of it.",
        openapi_url="/v1/openapi.json",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": Refusal, "description": "A refusal"}},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.engine = engine
    app.state.process = process
    add_error_handlers(app)
    for module in pkgutil.iter_modules(routes.__path__):
        app.include_router(importlib.import_module(f"{routes.__name__}.{module.name}").router, prefix="/v1")
    return app


def create_monitor(engine: Engine) -> FastAPI:
    """Return the app that `metrics_address` serves."""
    app = FastAPI(openapi_url=None)
    app.state.engine = engine
    add_error_handlers(app)
    app.include_router(monitoring.open_router)
    return app
