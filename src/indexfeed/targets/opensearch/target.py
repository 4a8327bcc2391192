"""The `opensearch` and `elasticsearch` targets."""

from functools import cached_property
from importlib.util import find_spec

from indexfeed.clients.http.service import HttpClient, Signer
from indexfeed.model.contracts.target import KeepsPrincipals
from indexfeed.model.errors import TargetError, needs_extra
from indexfeed.targets.engines.target import EngineTarget
from indexfeed.targets.engines.writing import Writing
from indexfeed.targets.opensearch import principals
from indexfeed.targets.opensearch.api import OpenSearchApi
from indexfeed.targets.opensearch.server import OpenSearchServer, Use
from indexfeed.targets.opensearch.settings import OpenSearchSettings


class OpenSearchTarget(EngineTarget[OpenSearchSettings], KeepsPrincipals):
    """An index in OpenSearch 2 or 3."""

    settings_model = OpenSearchSettings
    is_elasticsearch = False

    def connect(self) -> OpenSearchServer:
        return OpenSearchServer(
            self._api,
            self.settings,
            self.settings.index,
            Use(self.is_elasticsearch, self.context.embeds, self.context.state_folder / "markers.lock"),
        )

    @property
    def keeps_principals(self) -> bool:
        return self.settings.principals_index is not None

    def keep_principals(self, version: str, users: principals.Users, compare: bool) -> None:
        server = self._principals()
        principals.keep(server, Writing(server, self.settings), self.context, version, users, compare)

    def wrong_principals(self, users: principals.Users) -> int:
        return sum(1 for _ in principals.corrections(self._principals(), users))

    def _principals(self) -> OpenSearchServer:
        plain = self.settings.model_copy(update={"pipeline": None})
        return OpenSearchServer(self._api, plain, str(plain.principals_index), Use())

    @cached_property
    def _api(self) -> OpenSearchApi:
        return OpenSearchApi(HttpClient(self.settings, self.context, TargetError, self._signer()))

    def _signer(self) -> Signer | None:
        if self.settings.aws_region is None:
            return None
        if not find_spec("botocore"):
            raise self.context.error("aws_region", f"signing requests {needs_extra('aws')}")
        from indexfeed.targets.opensearch.aws import AwsSigner

        return AwsSigner(self.settings.aws_region)


class ElasticsearchTarget(OpenSearchTarget):
    """An index in Elasticsearch 8 or 9."""

    is_elasticsearch = True
