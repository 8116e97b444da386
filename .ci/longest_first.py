"""A pytest plugin that starts with the tests of subprocesses, so that no worker is left with a long test at the end."""

import pytest

_LONGEST = ("tests/test_docs.py", "tests/distributed/", "tests/cloud/")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: not item.nodeid.startswith(_LONGEST))
