"""The exact copy of a document that the index stores. tantivy has no partial update, and rewrites stored JSON."""

import msgspec
from xxhash import xxh3_64_hexdigest

from indexfeed.model.content.document import Document, Passage, unpack


class StoredDocument(msgspec.Struct, array_like=True, gc=False):
    job: str
    source: str
    id: str
    content_hash: str
    acl_hash: str
    allow: tuple[str, ...]
    deny: tuple[str, ...]
    packed: msgspec.Raw

    def document(self) -> Document:
        return unpack(self.id, self.packed)


encode_record = msgspec.json.Encoder().encode
decode_record = msgspec.json.Decoder(StoredDocument).decode
decode_passage = msgspec.json.Decoder(Passage).decode


def key_prefix(job: str, source: str) -> str:
    """A document's key is this and its id."""
    return xxh3_64_hexdigest(encode_record((job, source)))
