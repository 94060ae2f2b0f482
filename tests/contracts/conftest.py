import pytest

from tests.contracts.inbox import listening


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with listening() as server:
        yield server
