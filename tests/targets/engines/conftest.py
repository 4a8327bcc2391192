import json
from urllib.parse import quote

import pytest

from tests.servers.proxy import Proxy
from tests.shop import Shop

SERVERS = [pytest.param(name, marks=pytest.mark.engines) for name in ("opensearch", "solr")]


class FedShop(Shop):
    """A shop whose job feeds `engine`, which is None for the local index."""

    def __init__(self, folder, engine):
        super().__init__(folder)
        self.engine = engine
        self.target = engine.new_index() | {"retry_for": "20s"} if engine else {"type": "local"}
        self.job |= {"name": "shop", "target": self.target}

    @property
    def is_solr(self):
        return self.target["type"] == "solr"

    def ask(self, method, path, body=None):
        """The engine itself, about the index."""
        return self.engine.ok(method, f"/{self.target['index']}{path}", body)

    def put(self, id, values):
        if self.is_solr:
            return self.ask("POST", "/update?commit=true", [{"id": id, **values}])
        return self.ask("PUT", f"/_doc/{quote(id, safe='')}?refresh=true", values)

    def patch(self, id, **values):
        if self.is_solr:
            return self.put(id, {name: {"set": value} for name, value in values.items()})
        return self.ask("POST", f"/_update/{quote(id, safe='')}?refresh=true", {"doc": values})

    def remove(self, id):
        if self.is_solr:
            return self.ask("POST", "/update?commit=true", {"delete": [id]})
        return self.ask("DELETE", f"/_doc/{quote(id, safe='')}?refresh=true")

    def stored(self, filter=None):
        """By engine id, what an application finds with this filter."""
        if self.is_solr:
            body = {"query": "*:*", "limit": 1000, "filter": [filter] if filter else []}
            return {one["id"]: one for one in self.ask("POST", "/select", body)["response"]["docs"]}
        body = {"size": 1000, "query": {"bool": {"filter": filter or []}}}
        return {hit["_id"]: hit["_source"] for hit in self.ask("POST", "/_search", body)["hits"]["hits"]}

    def is_write(self, request):
        return "/_bulk" in request.path or ("/update" in request.path and b"shop/articles/" in request.body)

    def drift(self, *arguments, status=3):
        found = self.json("verify", *arguments, status=status)
        return {name: found[name] for name in ("missing", "extra", "stale", "wrong_permissions") if found[name]}

    def members(self, pairs):
        """A directory of these groups and members. A member that begins with g is a group."""
        self.sql("CREATE TABLE IF NOT EXISTS member (group_name, member, member_type); DELETE FROM member")
        rows = json.dumps([[group, member, "group" if member[0] == "g" else "user"] for group, member in pairs])
        self.sql(
            f"""INSERT INTO member SELECT value->>0, value->>1, value->>2 FROM json_each('{rows.replace("'", "''")}')"""
        )
        self.job["directories"] = {"all": {"type": "sql", "url": self.url, "query": "SELECT * FROM member"}}


@pytest.fixture(params=SERVERS)
def served(request, tmp_path):
    return FedShop(tmp_path, request.getfixturevalue(request.param))


@pytest.fixture(params=["local", *SERVERS])
def fed(request, tmp_path):
    return FedShop(tmp_path, None if request.param == "local" else request.getfixturevalue(request.param))


@pytest.fixture
def os_shop(tmp_path, opensearch):
    return FedShop(tmp_path, opensearch)


@pytest.fixture
def proxy_for():
    """Puts a proxy between a shop and its engine."""
    proxies = []

    def between(shop, **options):
        proxies.append(proxy := Proxy(shop.engine.url, **options).__enter__())
        shop.target["url"] = proxy.url
        return proxy

    yield between
    for proxy in proxies:
        proxy.__exit__()
