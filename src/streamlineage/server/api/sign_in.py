"""The web page's half of the authorization code flow with PKCE.

The page keeps the state, the nonce and the verifier in its tab, and the provider sends the person back to the page. So
no cookie is set, nothing is stored here, and the page works under any path. The provider checks the redirect_uri.
"""

import asyncio
import logging
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from streamlineage.access.keys import NotGrantedError, UnknownCallerError
from streamlineage.server.guard import guard_of
from streamlineage.server.signin.provider import Provider, ProviderUnavailableError
from streamlineage.server.signin.sessions import new_session

_MOST_BYTES = 16 * 1024
_PRIVATE = {"Cache-Control": "no-store"}
_THREADS = ThreadPoolExecutor(4, "sign-in")
"""Its own, since anybody may ask, and a provider that hangs must not use up those of the other routes."""

_Answer = TypeVar("_Answer")

log = logging.getLogger(__name__)
router = APIRouter(prefix="/api/v1/sign-in", include_in_schema=False)


class _Return(BaseModel):
    code: str
    redirect_uri: str
    nonce: str = Field(min_length=1)
    verifier: str = Field(min_length=43)


@router.get("")
async def begin(request: Request, redirect_uri: str) -> dict[str, str]:
    fresh = {name: secrets.token_urlsafe(32) for name in ("state", "nonce", "verifier")}
    url = await _asked(partial(_provider(request).authorization_url, redirect_uri, **fresh))
    return {"url": url, "redirect_uri": redirect_uri, **fresh}


@router.post("")
async def finish(request: Request) -> JSONResponse:
    guard, provider, body = guard_of(request), _provider(request), b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_BYTES:
            raise HTTPException(413, f"the body is over {_MOST_BYTES} bytes")
    try:
        given = _Return.model_validate_json(body)
    except ValidationError:
        raise HTTPException(422, "send code, redirect_uri, nonce and verifier as JSON") from None
    try:
        principal = await _asked(partial(provider.redeem, **given.model_dump()))
        guard.sign_in(request, principal).check_read()
    except (UnknownCallerError, NotGrantedError) as problem:
        guard.record(request, status := 403 if isinstance(problem, NotGrantedError) else 401)
        return JSONResponse({"detail": str(problem)}, status, _PRIVATE)
    if not guard.record(request, 200):
        raise HTTPException(503, "the audit log cannot be written, so nobody may sign in: see the server's log")
    return JSONResponse({"session": new_session(principal, provider.oidc)}, headers=_PRIVATE)


def _provider(request: Request) -> Provider:
    provider = guard_of(request).provider
    if not (provider and provider.oidc.client_id):
        raise HTTPException(404, "this server has no oidc.client_id, so its page takes only keys")
    return provider


async def _asked(request: Callable[[], _Answer]) -> _Answer:
    try:
        return await asyncio.wrap_future(_THREADS.submit(request))
    except ProviderUnavailableError as error:
        log.warning("%s", error)
        raise HTTPException(503, "the sign-in provider does not answer: try again, or see the server's log") from None
