"""Documents as external items."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from indexfeed.model.access.acl import Acl
from indexfeed.model.contracts.operations import Upsert
from indexfeed.model.contracts.target import ALTERED
from indexfeed.model.counting import counted
from indexfeed.targets.graph.acls import sealed
from indexfeed.targets.graph.settings import BASIC_PROPERTIES, GraphSettings
from indexfeed.targets.microsoft.fields import Property, Shaper

_COLLECTIONS = {"text[]": "String", "integer[]": "Int64", "number[]": "Double", "date[]": "DateTimeOffset"}


class Items:
    def __init__(self, settings: GraphSettings, properties: Sequence[Property]) -> None:
        self.shaper = Shaper(list(properties), settings.other_fields)
        self._settings = settings
        self._types = {one.name: one.type for one in properties}
        self._cut: list[str] = []

    def body(self, source: str, upsert: Upsert) -> bytes:
        """Raises ValueError if it is too large even without its text."""
        title, values, text = self.shaper.shape(upsert.document)
        values |= {"title": title, "sourceName": source, "documentId": upsert.id, "indexfeedHash": upsert.content_hash}
        item: dict[str, Any] = {"acl": sealed(upsert.acl, self._settings.tenant), "properties": self._typed(values)}
        limit, whole = self._settings.max_item_size, len(text)
        while len(body := msgspec.json.encode(item | {"content": {"type": "text", "value": text}})) > limit:
            if not text:
                raise ValueError(f"its fields and permissions take {len(body):,} bytes, more than max_item_size")
            own = len(msgspec.json.encode(text))
            text = text[: max(0, int(len(text) * (own - len(body) + limit) / own * 0.99))]
        if len(text) < whole:
            self._cut.append(upsert.id)
        return body

    def with_acl(self, held: Mapping[str, Any], acl: Acl) -> bytes:
        """The body that writes back an item read from Graph, with other permissions."""
        given, content = held.get("properties") or {}, held.get("content") or {}
        values = {name: given[name] for name in (*BASIC_PROPERTIES, *self._types) if given.get(name) is not None}
        text = {"type": "text", "value": content.get("value") or ""}
        values["indexfeedHash"] = values.get("indexfeedHash", ALTERED) if "value" in content else ALTERED
        return msgspec.json.encode(
            {"acl": sealed(acl, self._settings.tenant), "properties": self._typed(values), "content": text}
        )

    def notes(self) -> Iterator[str]:
        yield from self.shaper.notes()
        if self._cut:
            documents = counted(len(self._cut), "document")
            yield f"the text of {documents} was cut to fit max_item_size, such as {self._cut[0]}"

    def _typed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Adds type annotations where Graph cannot tell the type from the JSON."""
        typed = {}
        for name, value in values.items():
            if isinstance(value, list):
                typed[f"{name}@odata.type"] = f"Collection({_COLLECTIONS[self._types[name]]})"
            elif isinstance(value, str) and not value.isascii():
                typed[f"{name}@odata.type"] = "String"
            typed[name] = value
        return typed
