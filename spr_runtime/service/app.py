"""The FastAPI application: routes, static files, middleware and exception handlers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from importlib import resources
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from spr_runtime.service.access import AccessPolicy
from spr_runtime.service.context import ServiceContext
from spr_runtime.service.errors import RequestError, build_internal_error, translate_validation_errors
from spr_runtime.service.fast_path import MonitorFastPath
from spr_runtime.service.handlers import handle_health
from spr_runtime.service.middleware import SecurityMiddleware, TelemetryMiddleware
from spr_runtime.service.page.form import build_form_view
from spr_runtime.service.replies import Health
from spr_runtime.service.responses import Reply, build_error_response, build_file_response, run_handler
from spr_runtime.service.routes import MAX_TABLE_BYTES, ROUTES, Route, describe_operation
from spr_runtime.service.station import Station
from spr_runtime.service.station_routes import MAX_MONITOR_BYTES, MONITOR_PATH, StationRoutes
from spr_runtime.service.telemetry import Telemetry
from spr_runtime.service.workers import Worker, await_unless_disconnected
from spr_runtime.version import __version__

Endpoint = Callable[..., Awaitable[Response]]

API_DESCRIPTION = (
    "Predicts self-piercing riveted joints. Every value comes from a model, and none is a measurement. "
    "Lengths are in mm and forces in kN."
)
MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def create_app(context: ServiceContext, access: AccessPolicy, telemetry: Telemetry, station: Station | None) -> ASGIApp:
    workers = {route.worker_name: Worker(context) for route in ROUTES if route.worker_name}
    workers["report"] = Worker(context)

    @asynccontextmanager
    async def stop_workers_on_exit(_: FastAPI) -> AsyncIterator[None]:
        yield
        for worker in workers.values():
            worker.stop()

    app = FastAPI(
        title="spr",
        version=__version__,
        description=API_DESCRIPTION,
        docs_url=None,  # FastAPI's documentation pages load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        lifespan=stop_workers_on_exit,
        exception_handlers={
            RequestError: _handle_request_error,
            RequestValidationError: _handle_validation_error,
            HTTPException: _handle_http_error,
            Exception: _handle_internal_error,
        },
    )
    station_routes = StationRoutes(station, workers["report"])
    station_routes.add_to_app(app)
    for route in ROUTES:
        endpoint = _create_endpoint(route, context, workers.get(route.worker_name or ""))
        app.post(route.path, **route.describe_operation())(endpoint)
    _add_status_routes(app, context, telemetry, station)
    form = Reply.from_record(build_form_view(context, MAX_TABLE_BYTES))
    app.get("/page/form", include_in_schema=False)(_create_static_endpoint(form.to_response))
    public_paths = _add_page_files(app)
    if access.token:
        _declare_bearer_scheme(app.openapi())
    max_bytes_by_path = {route.path: route.max_body_bytes for route in ROUTES} | {MONITOR_PATH: MAX_MONITOR_BYTES}
    secured = SecurityMiddleware(MonitorFastPath(app, station_routes), access, max_bytes_by_path, public_paths)
    return TelemetryMiddleware(secured, telemetry)


def _add_status_routes(app: FastAPI, context: ServiceContext, telemetry: Telemetry, station: Station | None) -> None:
    health = handle_health(context)

    def build_health_response() -> Response:
        has_failed = station and station.has_journal_failed
        return Reply.from_record(health | {"status": "journal_failed"} if has_failed else health).to_response()

    def build_metrics_response() -> Response:
        return Response(generate_latest(telemetry.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    app.get("/health", **describe_operation("health", handle_health, Health))(
        _create_static_endpoint(build_health_response)
    )
    app.get("/metrics", include_in_schema=False)(_create_static_endpoint(build_metrics_response))


def _add_page_files(app: FastAPI) -> set[str]:
    """Serve the page's static files from memory, so that no request reads the disk. Return their URL paths."""
    paths = set()
    for file in (resources.files("spr_runtime.service.page") / "static").iterdir():
        if media_type := MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/page/{file.name}"
            endpoint = _create_static_endpoint(partial(build_file_response, file.read_bytes(), media_type))
            app.get(path, include_in_schema=False)(endpoint)
            paths.add(path)
    return paths


def _declare_bearer_scheme(openapi_document: dict[str, Any]) -> None:
    openapi_document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    openapi_document["security"] = [{"token": []}]


def _create_endpoint(route: Route, context: ServiceContext, worker: Worker | None) -> Endpoint:
    async def endpoint(request: Request, body: Any) -> Response:
        if worker is None:  # the handler takes about 1 ms, and passing it to a thread would double that
            return run_handler(context, route.handler, body).to_response()
        return await await_unless_disconnected(request, worker.submit_request(route.handler, body))

    endpoint.__annotations__["body"] = route.body_type
    return endpoint


def _create_static_endpoint(build_response: Callable[[], Response]) -> Endpoint:
    async def endpoint() -> Response:
        return build_response()

    return endpoint


async def _handle_request_error(_: Request, error: RequestError) -> Response:
    return build_error_response(error)


async def _handle_validation_error(request: Request, error: RequestValidationError) -> Response:
    body_type = request.scope["endpoint"].__annotations__["body"]
    return build_error_response(translate_validation_errors(error.errors(), body_type))


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    if error.status_code == HTTPStatus.BAD_REQUEST:  # FastAPI's status for a body that it cannot decode
        text = "the body cannot be read as JSON in UTF-8"
        charset = request.headers.get("content-type", "").lower().partition("charset=")[2].strip('" ')
        if charset not in ("", "utf-8"):
            text += f"; its Content-Type declares the charset {charset:.40}, but JSON must be sent in UTF-8"
        return build_error_response(RequestError(text, "invalid_json"))
    text = f"{error.detail.lower()}; /openapi.json lists the routes"
    response = build_error_response(RequestError(text, "unknown_route", status=error.status_code))
    response.headers.update(error.headers or {})
    return response


async def _handle_internal_error(_: Request, __: Exception) -> Response:
    return build_error_response(build_internal_error())
