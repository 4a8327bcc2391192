import pytest

from tests.backup.jobs import stocked


@pytest.fixture
def bakery(shop):
    """Synced: three articles, a directory, and two pushed notes."""
    return stocked(shop)


@pytest.fixture
def saved(bakery):
    path = bakery.folder / "bakery.backup"
    bakery.json("backup", str(path))
    return path
