import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.conftest import need
from tests.service.browsing import QUIET
from tests.service.served import Served
from tests.shop import Shop

BRAKE = """
import time
from pathlib import Path

def rule(doc):
    while int(doc.id) > 20 and Path(__file__).with_name("brake").exists():
        time.sleep(0.05)
        if Path(__file__).with_name("creep").exists():
            break
    return doc
"""


@pytest.fixture
def serve():
    started = []

    def start(shop, *arguments, **options):
        started.append(Served(shop, *arguments, **options))
        return started[-1]

    yield start
    for service in started:
        service.kill()
        assert [line for line in service.log() if "traceback" in line] == []


@pytest.fixture
def slow_shop(chosen_shop):
    """Past its first 20 articles, a run creeps along until the file `brake` goes."""
    shop = chosen_shop.bulk(3000)
    shop.source["batch_size"] = 10
    shop.job |= {"workers": 1, "commit_interval": "100ms", "plugins": [{"call": "rules.py:rule", "fenced": False}]}
    (shop.folder / "rules.py").write_text(BRAKE)
    (shop.folder / "brake").touch()
    (shop.folder / "creep").touch()
    return shop


@pytest.fixture
def chosen_shop(request):
    return request.getfixturevalue(getattr(request, "param", "shop"))


@pytest.fixture(scope="module")
def bakery(tmp_path_factory):
    """A service that has synced, for tests that leave its job as it is."""
    shop = Shop(tmp_path_factory.mktemp("bakery")).stock()
    shop.sql("CREATE TABLE member AS SELECT 'bakers' AS group_name, 'dee' AS member")
    shop.job["directories"] = {"staff": {"type": "sql", "url": shop.url, "query": "SELECT * FROM member"}}
    shop.job["sources"] |= {"notes": {"type": "push", "token": "the-notes-token"}, "memos": {"type": "push"}}
    shop.json("sync")
    service = Served(shop)
    yield service
    service.kill()
    assert [line for line in service.log() if "traceback" in line] == []


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("response", lambda response: response.status >= 500 and faults.append(response.url))
        yield page
    assert faults == []


@pytest.fixture(params=["local", pytest.param("opensearch", marks=pytest.mark.engines)])
def either_shop(request, shop):
    """A shop with the local index, and one with a real OpenSearch."""
    if request.param == "opensearch":
        shop.job["target"] = request.getfixturevalue("opensearch").new_index()
    return shop
