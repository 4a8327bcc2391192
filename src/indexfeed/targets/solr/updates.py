"""The update request, and a result for each of its commands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from indexfeed.clients.http.service import said
from indexfeed.model.contracts.target import Absent, Fault, Rejected, Unconfirmed
from indexfeed.model.errors import TargetError
from indexfeed.targets.engines.codec import listed
from indexfeed.targets.engines.server import CHANGED, PASSAGES, Action, TooLarge, Values
from indexfeed.targets.solr.api import WIPED, SolrApi, SolrError, parsed
from indexfeed.targets.solr.children import as_children
from indexfeed.targets.solr.layout import SolrSchema
from indexfeed.targets.solr.recipes import SORTED, sort_key

_PATCHES = b'<?xml version="1.1" encoding="UTF-8"?><add>%b</add>'  # 1.0 cannot hold control characters
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9 _.,:@/=-]")
_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_OUT_OF_REACH = Rejected("its id holds U+FFFE or U+FFFF, so its permissions in Solr could never be changed")
_encode = msgspec.json.Encoder().encode


def command(action: Action, layout: SolrSchema) -> bytes:
    if action.values is None:
        return b'"delete":{"id":%b}' % _encode(action.id)
    if action.version:
        return _patch_with_children(action, action.values, layout.key)
    if action.verb == "patch":
        return _patch(action.id, action.values, layout.key)
    values = {name: value for name, value in action.values.items() if value not in ([], ())}
    if any(isinstance(value, dict) for value in values.values()):
        raise TypeError("Solr would take a dict for a child document or an atomic update")
    values |= {name + SORTED: list(map(sort_key, listed(values[name]))) for name in layout.labels & values.keys()}
    if PASSAGES in values:
        values[PASSAGES] = as_children(action.id, values[PASSAGES], layout.key)
    if layout.overflow and layout.own.words in values:
        values[layout.overflow] = values.pop(layout.own.words)
    return b'"add":{"doc":%b}' % _encode(values | {layout.key: action.id})


def _patch(id: str, values: Values, key: str) -> bytes:
    """In XML. In JSON, `{"set": …}` is a child document if the schema has a field `set` or `*`, and replaces it all."""
    fields = [f'<field name="{_xml(key)}">{_xml(id)}</field>', '<field name="_version_">1</field>']  # it must exist
    for name, value in values.items():
        start = f'<field name="{_xml(name)}" update="set"'
        fields += [f"{start}>{_xml(one)}</field>" for one in listed(value)] or [f'{start} null="true"/>']
    return f"<doc>{''.join(fields)}</doc>".encode()


def _patch_with_children(action: Action, values: Values, key: str) -> bytes:
    """In JSON, since XML cannot set children. The sender must rule out a field `set`."""
    values = values | {PASSAGES: as_children(action.id, values[PASSAGES], key)}
    changes = {name: {"set": value} for name, value in values.items()}
    return b'"add":{"doc":%b}' % _encode({key: action.id, "_version_": action.version, **changes})


def _xml(value: object) -> str:
    return _NOT_PLAIN.sub(lambda found: f"&#{ord(found[0])};", str(value))


@dataclass
class Update:
    """Solr stops at the first command that fails, and keeps those before it. Each can safely be sent again."""

    api: SolrApi
    index: str
    chain: str | None
    repeated: bool = False

    def send(self, actions: Sequence[Action], commands: Sequence[bytes]) -> list[Fault | None]:
        results: dict[int, Fault | None] = {
            at: _OUT_OF_REACH for at, one in enumerate(actions) if one.verb == "put" and _NOT_IN_XML.search(one.id)
        }
        for verbs in (("put", "delete"), ("patch",)):
            if places := [at for at, action in enumerate(actions) if action.verb in verbs and at not in results]:
                some = [commands[at] for at in places]
                refusal = self._post(some)
                if refusal and refusal.status != 409 and (general := self._post([])):  # no document is to blame
                    raise general
                results.update(zip(places, self._split([actions[at] for at in places], some, refusal), strict=True))
        return [results[at] for at in range(len(actions))]

    def _split(
        self, actions: Sequence[Action], commands: Sequence[bytes], refusal: SolrError | None
    ) -> list[Fault | None]:
        if refusal is None:
            return [None] * len(actions)
        if len(actions) == 1:
            return [_result(actions[0], refusal)]
        parts = slice(len(actions) // 2), slice(len(actions) // 2, None)
        return [one for part in parts for one in self._split(actions[part], commands[part], self._post(commands[part]))]

    def _post(self, commands: Sequence[bytes]) -> SolrError | None:
        params = {"update.chain": self.chain, "failOnVersionConflicts": "true"}
        if commands and commands[0].startswith(b"<"):
            body, kind = _PATCHES % b"".join(commands), "application/xml; charset=UTF-8"
        else:
            body, kind = b"{%b}" % b",".join(commands), "application/json"
        reply = self.api.request("POST", f"/{self.index}/update", params, body, kind)
        self.repeated = self.repeated or reply.repeated
        if reply.status == 413:
            raise TooLarge(said(reply.status, reply.data), self.repeated)
        if reply.status in (404, 405):
            raise TargetError(f"{WIPED} {said(reply.status, reply.data)}")
        try:
            header = parsed(reply, "an update").get("responseHeader", {})
        except SolrError as refusal:
            if refusal.status == 403:
                raise
            return refusal
        if header.get("status") != 0:
            raise TargetError(
                f"the answer to an update does not say that it succeeded {said(reply.status, reply.data)}"
            )
        for error in header.get("errors") or ():  # a tolerant chain answers 200
            words = str(error.get("message"))
            return SolrError("an update", 409 if "not found for update" in words else 400, words)
        return None


def _result(action: Action, refusal: SolrError) -> Fault:
    if refusal.status == 409 and action.version:
        return CHANGED
    if refusal.status == 409:
        return Absent() if action.verb == "patch" else Rejected(refusal.reason)
    return Rejected(refusal.reason) if refusal.status < 500 else Unconfirmed(refusal.reason)
