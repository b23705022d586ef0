import asyncio

import pytest
from fastapi import HTTPException

from streamlineage.server.api import concurrency


def test_a_request_that_waits_too_long_is_refused_and_keeps_no_place(monkeypatch):
    monkeypatch.setattr(concurrency, "WAIT_SECONDS", 0.01)
    one = concurrency.ConcurrencyLimit(1, "busy", most_waiting=1)

    async def requests():
        async with one.taken():
            with pytest.raises(HTTPException) as refused:
                async with one.taken():
                    pass
        with pytest.raises(ZeroDivisionError):
            async with one.taken():
                raise ZeroDivisionError
        async with one.taken():
            return refused.value

    refusal = asyncio.run(requests())
    assert (refusal.status_code, refusal.detail, refusal.headers) == (503, "busy: try again", {"Retry-After": "1"})
