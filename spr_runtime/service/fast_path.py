"""A shortcut for a valid POST /monitor, because FastAPI's layers take a large part of the time of a verdict."""

from dataclasses import dataclass

from pydantic_core import from_json
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from spr_runtime.service.bodies import MonitorBody
from spr_runtime.service.errors import RequestError, build_internal_error
from spr_runtime.service.middleware import ROUTE_KEY, replay_body
from spr_runtime.service.responses import build_error_response
from spr_runtime.service.station_routes import MONITOR_PATH, StationRoutes


@dataclass(frozen=True)
class MonitorFastPath:
    """Passes any other request to `app`, which has the same route and describes what is wrong with a body."""

    app: ASGIApp
    routes: StationRoutes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != ("POST", MONITOR_PATH):
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        content = await request.body()
        try:
            body = MonitorBody.model_validate(from_json(content))
        except ValueError:
            return await self.app(scope, replay_body(content, receive), send)
        scope[ROUTE_KEY] = MONITOR_PATH
        try:
            response = await self.routes.judge_joint(request, body)
        except RequestError as error:
            response = build_error_response(error)
        except Exception:
            await build_error_response(build_internal_error())(scope, receive, send)
            raise
        return await response(scope, receive, send)
