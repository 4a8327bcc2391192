"""The update request, and a result for each of its commands."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from indexfeed.model.errors import TargetError
from indexfeed.model.target import Absent, Fault, Rejected, Unconfirmed
from indexfeed.targets.engines.codec import listed
from indexfeed.targets.engines.server import Action, Busy, TooLarge
from indexfeed.targets.solr.api import WIPED, Api, Refused, parsed
from indexfeed.targets.solr.layout import Layout

_MUST_EXIST = {"_version_": 1}
_encode = msgspec.json.Encoder().encode


def command(action: Action, layout: Layout) -> bytes:
    if action.values is None:
        return b'"delete":{"id":%b}' % _encode(action.id)
    if action.verb == "patch":
        values = {name: {"set": listed(value) or None} for name, value in action.values.items()} | _MUST_EXIST
    else:
        values = {name: value for name, value in action.values.items() if value not in ([], ())}
        if any(isinstance(value, dict) for value in values.values()):
            raise TypeError("Solr would take a dict for a child document or an atomic update")
        if layout.overflow and layout.own.words in values:
            values[layout.overflow] = values.pop(layout.own.words)
    return b'"add":{"doc":%b}' % _encode(values | {layout.key: action.id})


@dataclass
class Update:
    """Solr stops at the first command that fails, and keeps those before it. Each can safely be sent again."""

    api: Api
    index: str
    chain: str | None
    repeated: bool = False

    def send(self, actions: Sequence[Action], commands: Sequence[bytes]) -> list[Fault | Busy | None]:
        if (refusal := self._post(commands)) is None:
            return [None] * len(actions)
        if refusal.status != 409 and (general := self._post([])):  # no document is to blame
            raise general
        return self._split(actions, commands, refusal)

    def _split(
        self, actions: Sequence[Action], commands: Sequence[bytes], refusal: Refused | None
    ) -> list[Fault | Busy | None]:
        if refusal is None:
            return [None] * len(actions)
        if len(actions) == 1:
            return [_result(actions[0], refusal)]
        parts = slice(len(actions) // 2), slice(len(actions) // 2, None)
        return [one for part in parts for one in self._split(actions[part], commands[part], self._post(commands[part]))]

    def _post(self, commands: Sequence[bytes]) -> Refused | None:
        params = {"update.chain": self.chain, "failOnVersionConflicts": "true"}
        reply = self.api.request("POST", f"/{self.index}/update", params, b"{%b}" % b",".join(commands))
        self.repeated = self.repeated or reply.repeated
        if reply.status == 413:
            raise TooLarge
        if reply.status in (404, 405):
            raise TargetError(WIPED)
        try:
            header = parsed(reply, "an update").get("responseHeader", {})
        except Refused as refusal:
            if refusal.status == 403:
                raise
            return refusal
        if header.get("status") != 0:
            raise TargetError("the answer to an update does not say that it succeeded")
        for error in header.get("errors") or ():  # a tolerant chain answers 200
            words = str(error.get("message"))
            return Refused("an update", 409 if "not found for update" in words else 400, words)
        return None


def _result(action: Action, refusal: Refused) -> Fault | Busy:
    if refusal.status == 409:
        return Absent() if action.verb == "patch" else Rejected(refusal.reason)
    return Rejected(refusal.reason) if refusal.status < 500 else Unconfirmed(refusal.reason)
