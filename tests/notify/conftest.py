import pytest

from streamlineage.notify.store import NotifierStore


@pytest.fixture
def store(tmp_path):
    with NotifierStore(tmp_path) as opened:
        yield opened
