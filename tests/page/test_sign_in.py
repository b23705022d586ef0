"""Signing in with a provider, which is a stand-in here."""

import pytest
from playwright.sync_api import expect

from streamlineage.settings import Settings
from tests.access.test_sign_in import EVENTS, access
from tests.support.provider import StandInProvider


@pytest.fixture
def provider():
    with StandInProvider() as stand_in:
        yield stand_in


def test_a_person_signs_in_comes_back_to_the_same_view_and_is_told_why_not(provider, serve, user):
    served = serve(EVENTS, under="/lineage", **access(provider))
    user.expects_failed_requests, user.provider = True, provider.url
    address, sign_in = f"{served.url}/lineage", user.button("Sign in with your account")
    user.open(address, "graph", name="shop.orders")
    ana = provider.person
    for provider.person, problem in (None, "access_denied"), ({"email": "bo@example.com"}, "none of their groups"):
        sign_in.click()
        user.sees(problem)
    provider.person = ana
    sign_in.click()
    user.is_live()
    expect(user.node("shop.orders")).to_be_visible()
    user.sees("ana@example.com")
    assert "?code" not in user.page.url
    assert user.page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [1, 0, ""]

    served.service.admit_by(Settings(**access(provider, session_secret="s" * 32)))
    user.sees("Your session has ended")
    sign_in.click()
    user.button("Sign out").click()
    expect(sign_in).to_be_visible()
    assert user.page.evaluate("sessionStorage.length") == 0

    provider.asked.clear()
    user.page.goto(f"{address}/?code=planted&state=planted")
    user.sees("not begun in this tab")
    assert provider.asked == []
