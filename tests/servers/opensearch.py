"""A real OpenSearch server of our own, on free loopback ports."""

import json
import os
import re
import shutil

from tests.servers.engine import QUICK_JAVA, Engine, find_installed


def find_opensearch():
    return find_installed("opensearch", os.environ.get("INDEXFEED_TEST_OPENSEARCH_VERSION", "3.5.0"))


class OpenSearch(Engine):
    """One node with no security plug-in. Unless `quick`, Java runs as shipped. `settings` go in opensearch.yml."""

    type = "opensearch"

    def __init__(self, url=None, *, port=None, quick=True, settings=None):
        super().__init__(url, port)
        self._quick, self._settings = quick, settings or {}

    def back_up(self, index):
        """A small index's analysis, mappings and documents. None if there is no such index."""
        if self.request("POST", f"/{index}/_refresh")[0] == 404:
            return None
        (found,) = self.ok("GET", f"/{index}").values()
        settings = {"analysis": found["settings"]["index"].get("analysis", {}), "number_of_replicas": 0}
        hits = self.ok("GET", f"/{index}/_search?size=10000")["hits"]["hits"]
        return {"settings": settings, "mappings": found["mappings"]}, hits

    def restore(self, index, backup):
        definition, hits = backup
        self.request("DELETE", f"/{index}")
        self.ok("PUT", f"/{index}", definition)
        if lines := [json.dumps(line) for hit in hits for line in ({"index": {"_id": hit["_id"]}}, hit["_source"])]:
            assert not self.ok("POST", f"/{index}/_bulk?refresh=true", "\n".join([*lines, ""]))["errors"]

    def _configure(self):
        config = shutil.copytree(find_opensearch() / "libexec/opensearch/config", self.folder / "config")
        for name in ("data", "logs", "tmp"):
            (self.folder / name).mkdir()
        options = (config / "jvm.options").read_text()
        options = options.replace("logs/", f"{self.folder}/logs/").replace("=data", f"={self.folder}/data")
        if self._quick:
            options = re.sub(r"(?m)^.*(-Xm[sx]|G1|-Xlog).*$", "", options)
            options += "\n".join(["", "-Xms512m", "-Xmx512m", "-XX:-AlwaysPreTouch", *QUICK_JAVA])
        (config / "jvm.options").write_text(options)
        settings = {
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "transport.port": 0,
            "discovery.type": "single-node",
            "path.data": f"{self.folder}/data",
            "path.logs": f"{self.folder}/logs",
            "cluster.routing.allocation.disk.threshold_enabled": False,
            # It counts garbage too, of which the serial collector lets much gather.
            **({"indices.breaker.total.use_real_memory": False} if self._quick else {}),
            **self._settings,
        }
        (config / "opensearch.yml").write_text("".join(f"{key}: {json.dumps(settings[key])}\n" for key in settings))

    def _command(self):
        prefix = find_opensearch()
        return [prefix / "libexec/opensearch/bin/opensearch"], {
            "OPENSEARCH_JAVA_HOME": prefix / "lib/jvm",
            "OPENSEARCH_PATH_CONF": self.folder / "config",
            "OPENSEARCH_TMPDIR": self.folder / "tmp",
        }

    def _ready(self):
        path = "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true&timeout=1s"
        return self.request("GET", path)[0] == 200

    def _drop(self, chosen):
        for name in filter(chosen, self.ok("GET", "/_alias")):
            self.ok("DELETE", f"/{name}")
