"""The `opensearch` and `elasticsearch` targets."""

from functools import cached_property

from indexfeed.clients.http import HttpClient
from indexfeed.model.errors import TargetError
from indexfeed.targets.engines.target import EngineTarget
from indexfeed.targets.opensearch.api import Api
from indexfeed.targets.opensearch.server import OpenSearchServer
from indexfeed.targets.opensearch.settings import OpenSearchSettings


class OpenSearchTarget(EngineTarget[OpenSearchSettings]):
    """An index in OpenSearch 2 or 3."""

    settings_model = OpenSearchSettings

    def connect(self) -> OpenSearchServer:
        return OpenSearchServer(self._api, self.settings, self.settings.index)

    @cached_property
    def _api(self) -> Api:
        return Api(HttpClient(self.settings, self.context, TargetError))


class ElasticsearchTarget(OpenSearchTarget):
    """An index in Elasticsearch 8 or 9."""
