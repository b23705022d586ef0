"""What stands before the routes: keys and tokens, the Host check, headers and the audit log."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamlineage.access.config import Role
from streamlineage.access.exposure import names_loopback
from streamlineage.access.keys import Caller, Keyring, NotGrantedError, UnknownCallerError, bearer_token
from streamlineage.access.principals import Principal
from streamlineage.server.audit_log import AuditLog
from streamlineage.server.signin import sessions
from streamlineage.server.signin.provider import Provider, ProviderUnavailableError, UnknownSignerError

_CALLER = "streamlineage.caller"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}
_PROBES = "/healthz", "/readyz"
_GUARDING_THEMSELVES = "/api/v1/lineage", "/api/v1/sign-in"
_ASKED = "type", "namespace", "name", "job", "run_id", "column", "q", "tag", "owner", "direction", "depth", "format"
"""The parameters that are logged. Another may be a key that was put in the URL."""
_LONGEST_LOGGED = 2000
_KEY = re.compile(r"slk_[\w-]+|(?:sls_)?eyJ[\w-]{8}[\w.-]*")
"""A key, a session or a JWT."""
_BEARER = HTTPBearer(
    auto_error=False, description="A key from `streamlineage keys new`, or a token of the server's provider."
)


class Guard:
    def __init__(
        self, keyring: Keyring, audit: AuditLog, any_host: bool = False, provider: Provider | None = None
    ) -> None:
        self._audit = audit
        self._any_host = any_host
        self.admit_by(keyring, provider)

    def admit_by(self, keyring: Keyring, provider: Provider | None) -> None:
        """Any thread may call it. The two change as one, so that no token meets another provider's groups."""
        self._access = keyring, provider

    @property
    def keyring(self) -> Keyring:
        return self._access[0]

    @property
    def provider(self) -> Provider | None:
        return self._access[1]

    def protect(self, app: FastAPI) -> FastAPI:
        app.state.guard = self
        app.include_router(_router)
        app.add_middleware(self._around)
        return app

    async def identify(self, request: Request) -> Caller:
        """Raises UnknownCallerError, or ProviderUnavailableError if a token's key can neither be found nor fetched."""
        try:
            caller = self._caller(request)
        except UnknownSignerError:
            if provider := self.provider:
                await provider.catch_up()
            caller = self._caller(request)
        request.scope[_CALLER] = caller
        return caller

    def sign_in(self, request: Request, principal: Principal) -> Caller:
        request.scope[_CALLER] = caller = self.keyring.caller_with(principal)
        return caller

    async def admit(self, request: Request, check: Callable[[Caller], None]) -> Caller:
        try:
            check(caller := await self.identify(request))
        except UnknownCallerError as problem:
            raise HTTPException(401, str(problem), {"WWW-Authenticate": "Bearer"}) from None
        except NotGrantedError as problem:
            raise HTTPException(403, str(problem)) from None
        except ProviderUnavailableError as problem:
            raise HTTPException(503, str(problem), {"Retry-After": "1"}) from None
        return caller

    def still_admits(self, request: Request) -> bool:
        """Whether a request that was admitted would be so now, with the same grants. A stream has to keep asking."""
        try:
            return bool(self._caller(request).grants == request.scope[_CALLER].grants)
        except UnknownCallerError:
            return False

    def _caller(self, request: Request) -> Caller:
        (keyring, provider), authorization = self._access, request.headers.get("authorization")
        try:
            return keyring.identify(authorization)
        except UnknownCallerError:
            if not provider or "." not in (token := bearer_token(authorization)):
                raise
        if token.startswith(sessions.PREFIX):
            return keyring.caller_with(sessions.principal_of_session(token, provider.oidc))
        return keyring.caller_with(provider.principal(token))

    def record(self, request: Request, status: int) -> bool:
        """Writes a request to the audit log, and says whether that worked."""
        try:
            caller: Caller | None = request.scope.get(_CALLER) or self._caller(request)
        except UnknownCallerError:
            caller = None
        presented = bearer_token(request.headers.get("authorization")) if caller and caller.key_name else ""
        principal = caller and caller.principal

        def clean(text: str) -> str:
            return _KEY.sub("[key]", text.replace(presented, "[key]") if presented else text)[:_LONGEST_LOGGED]

        query = request.query_params
        entry = {
            "key": caller and caller.key_name,
            **({"user": principal.name, "subject": principal.subject} if principal else {}),
            "role": caller and caller.role_name,
            "client": request.client and clean(request.client.host),
            "method": clean(request.method),
            "route": clean(request.scope["path"]),
            "asked": {name: clean(query[name]) for name in _ASKED if name in query},
            "status": status,
            "outcome": _outcome(caller, request, status),
        }
        return self._audit.write(entry)

    def _around(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["type"] != "http" or _guards_itself(scope):
                await app(scope, receive, send)
            else:
                await self._answer(app, Request(scope), receive, send)

        return guarded

    async def _answer(self, app: ASGIApp, request: Request, receive: Receive, send: Send) -> None:
        scope, started, withheld = request.scope, False, False

        async def audited(message: Message) -> None:
            nonlocal started, withheld
            if message["type"] == "http.response.start":
                started, status = True, message["status"]
                is_read = _CALLER in scope and scope["path"] != "/metrics"
                if status in (401, 403):
                    self.record(request, status)
                elif is_read and not self.record(request, status):
                    withheld = True
                    raise _UnauditedError
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                if scope["path"].startswith("/api/"):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        any_host = self._any_host or not self.keyring.is_open
        if not (any_host or scope["path"] in _PROBES or names_loopback(request.headers.get("host", ""))):
            detail = "a server without keys answers only to localhost: configure keys, or start it with --open"
            app = JSONResponse({"detail": detail}, 403)
        try:
            await app(scope, receive, audited)
        except Exception:
            # A stream's task group may have wrapped the error, so its class does not tell.
            if not withheld:
                if not started:
                    self.record(request, 500)
                raise
            detail = "the audit log cannot be written, so nothing may be read: see the server's log"
            await JSONResponse({"detail": detail}, 503, _HEADERS)(scope, receive, send)


class _UnauditedError(Exception):
    """Stops a reply whose reading could not be recorded."""


def _guards_itself(scope: Scope) -> bool:
    """Whether it is a push or a sign-in, which check their own callers and keep their own records."""
    return bool(scope["method"] == "POST" and scope["path"].startswith(_GUARDING_THEMSELVES))


def _outcome(caller: Caller | None, request: Request, status: int) -> str:
    if status in (401, 403) or _guards_itself(request.scope):
        return "signed-in" if status == 200 else "refused"
    if status == 404 and caller and caller.grants and not caller.grants.is_unrestricted:
        query = request.query_params
        name = query.get("name") or query.get("job")
        if name and caller.grants.withholds(query.get("namespace"), name, details="run_id" in query):
            return "hidden"
    return "failed" if status >= 400 else "read"


def guard_of(request: Request) -> Guard:
    guard: Guard = request.app.state.guard
    return guard


async def reader(request: Request, _: Annotated[Any, Depends(_BEARER)] = None) -> Caller:
    """The dependency of every route that tells of the graph. Its caller has read grants."""
    return await guard_of(request).admit(request, Caller.check_read)


async def scraper(request: Request) -> Caller:
    return await guard_of(request).admit(request, Caller.check_metrics)


class Me(BaseModel):
    """What the key or token that was sent may do."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    key_needed: bool
    key_name: str | None
    """Null where no key was sent, or none is needed."""
    role: str | None
    may_read: bool
    restricted: bool
    """Whether the role is kept from some names or details. It does not tell whether any such exist."""
    may_push: bool
    user: str | None = None
    """Who the token is of. Null for a key."""
    offers_sign_in: bool = False
    """Whether the web page can sign a person in with the server's provider."""


_router = APIRouter(tags=["access"])


@_router.get("/api/v1/me", responses={401: {"description": "A key was sent, and is unknown."}})
async def me(request: Request, _: Annotated[Any, Depends(_BEARER)]) -> Me:
    """Whether a key is needed, and what the one that was sent may do."""
    guard = guard_of(request)
    offers_sign_in = bool(guard.provider and guard.provider.oidc.client_id)
    if guard.keyring.is_open or "authorization" in request.headers:
        caller = await guard.admit(request, lambda _: None)
    else:
        caller = Caller(None, None, Role(), None)
    return Me(
        key_needed=not guard.keyring.is_open,
        key_name=caller.key_name,
        role=caller.role_name,
        may_read=caller.grants is not None,
        restricted=not (caller.grants and caller.grants.is_unrestricted),
        may_push=caller.role.push,
        user=caller.principal.name if caller.principal else None,
        offers_sign_in=offers_sign_in,
    )
