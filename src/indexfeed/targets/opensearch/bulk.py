"""The bulk request, and its answer."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from indexfeed.clients.http.service import HttpClient, said
from indexfeed.model.contracts.target import Absent, Fault, Rejected, Unconfirmed
from indexfeed.model.errors import TargetError
from indexfeed.targets.engines.server import CHANGED, Action, Busy, Sent, TooLarge, Values
from indexfeed.targets.opensearch.api import parsed, reason

WIPED = "the index was deleted or replaced during this run; the next sync fills it again"
_ANSWER = "filter_path=errors,error,items.*.status,items.*.error"
_CONDITION = b'","if_seq_no":'
_OVERSIZED = "Request contains an operation of size"
_PRESSURE = re.compile(r"(?:coordinating|primary)_operation_bytes=(\d+), max_\w+_bytes=(\d+)")
_encode = msgspec.json.Encoder().encode


def lines(action: Action, pipeline: str | None, has_objects: bool) -> bytes:
    id = _encode(action.id)
    if action.moment and action.verb != "patch":  # an update takes no such version, and adds 1 to the one there
        id += b',"version":%d,"version_type":"external_gte"' % action.moment
    if action.values is None:
        return b'{"delete":{"_id":%b}}\n' % id
    values = _encode(_nested(action.values) if has_objects else action.values)
    if action.version:
        id += b',"if_seq_no":%d,"if_primary_term":%d' % action.version
        return b'{"update":{"_id":%b}}\n{"doc":%b}\n' % (id, values)
    if action.verb == "patch":
        return b'{"update":{"_id":%b,"retry_on_conflict":3}}\n{"doc":%b}\n' % (id, values)
    return b'{"index":{"_id":%b%b}}\n%b\n' % (id, b',"pipeline":' + _encode(pipeline) if pipeline else b"", values)


def send(http: HttpClient, path: str, encoded: Sequence[bytes]) -> Sent:
    body = b"".join(encoded)
    reply = http.request("POST", f"{path}/_bulk?{_ANSWER}", body, "application/x-ndjson", expected=_refuses_the_size)
    if _refuses_the_size(reply.status, reply.data):
        raise TooLarge(said(reply.status, reply.data), reply.repeated)
    answer = parsed(reply, "a bulk request")
    if len(items := answer.get("items", ())) != len(encoded):
        raise TargetError(f"the engine gave {len(items)} results for {len(encoded)} operations")
    if answer.get("errors") is False:
        return Sent([None] * len(items), reply.repeated)
    results = [
        _result(result, _CONDITION in line.partition(b"\n")[0])
        for item, line in zip(items, encoded, strict=True)
        for result in item.values()
    ]
    for result in results:
        # One oversized operation gets all those for its shard refused, so the item that says so may be innocent.
        if isinstance(result, Busy) and _can_never_fit(result.reason):
            raise TooLarge(f"(429): {result.reason}", reply.repeated)
    return Sent(results, reply.repeated)


def flat(source: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in source.items():
        yield from flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _refuses_the_size(status: int, data: bytes) -> bool:
    return status == 413 or (status == 429 and _can_never_fit(data.decode(errors="replace")))


def _can_never_fit(refusal: str) -> bool:
    """Whether a 429 is about a size that even an idle engine would refuse."""
    pressure = _PRESSURE.search(refusal)
    return _OVERSIZED in refusal or (pressure is not None and int(pressure[1]) > int(pressure[2]))


def _nested(values: Values) -> Values:
    """A partial update merges objects, and would leave `{"a": {"b": 1}}` standing beside `{"a.b": 2}`."""
    tree: Values = {}
    for name, value in values.items():
        *path, last = name.split(".")
        branch = tree
        for step in path:
            branch = branch.setdefault(step, {})
        branch[last] = value
    return tree


def _result(item: dict[str, Any], is_conditional: bool) -> Fault | Busy | None:
    if not (error := item.get("error")):
        return None  # a delete's 404 too
    status, kind, words = item.get("status", 500), error.get("type") if isinstance(error, dict) else "", reason(error)
    if kind == "document_missing_exception":
        return Absent()
    if kind == "index_not_found_exception":
        raise TargetError(f"{WIPED} ({status}): {words}")
    if status == 409 and "the one provided" in words:  # a later moment has replaced it, so no retry can succeed
        return Rejected(words)
    if status == 409 and "required seqNo" in words and is_conditional:
        return CHANGED
    if status in (409, 429, 503):
        return Busy(words)
    if status in (401, 403) or kind == "index_closed_exception" or "pipeline with id" in words:
        raise TargetError(f"the engine refuses to write: {words}")
    return Rejected(words) if status < 500 else Unconfirmed(words)
