"""Refuses a source that lacks a field which its `acl` or a rule needs, before anything of it is sent."""

from collections.abc import Collection
from typing import Any

from indexfeed.job.components import Components
from indexfeed.ledger.items.source_state import SourceState, Witness
from indexfeed.model.contracts.source import LeadingFeed, Source
from indexfeed.model.errors import JobError, suggest
from indexfeed.pipeline.pipeline import Pipeline
from indexfeed.pipeline.plugins.needs import Need
from indexfeed.sync.control.options import Control
from indexfeed.sync.scan.read_ahead import are_unchanged, find_witnesses


def require_fields(
    components: Components,
    name: str,
    source: Source[Any],
    pipeline: Pipeline,
    state: SourceState,
    control: Control,
    trusts_witnesses: bool = False,
) -> tuple[list[str], dict[str, Witness]]:
    """Raises JobError. Returns the needed fields that the source declares, and the witnesses for the others."""
    needs = components.needs(name, source)
    declared = {need.field for need in needs if need.presence == "declared"}
    for need in needs:
        if need.field in state.declared_fields and need.field not in declared:
            raise _refusal(components, name, need, "no longer has")
        if need.presence in ("lacking", "not parsed yet"):
            raise _refusal(components, name, need, "does not have")
    unknown = [need for need in needs if need.presence == "unknown"]
    witnesses = _witnesses(source, pipeline, {need.field for need in unknown}, state, control, trusts_witnesses)
    for need in unknown:
        if witnesses is not None and need.field not in witnesses:
            raise _refusal(components, name, need, "has no document with")
    return sorted(declared), witnesses or {}


def _witnesses(
    source: Source[Any],
    pipeline: Pipeline,
    fields: Collection[str],
    state: SourceState,
    control: Control,
    is_trusted: bool,
) -> dict[str, Witness] | None:
    if not fields:
        return {}
    known = {field: one for field, one in state.witnesses.items() if one.pipeline == pipeline.checksum}
    if known.keys() == set(fields):
        is_costly_to_list = isinstance(source, LeadingFeed) and not state.full_unfinished
        if is_trusted or is_costly_to_list or are_unchanged(source, known.values(), control):
            return known
    return find_witnesses(source, pipeline, fields, control)


def _refusal(components: Components, name: str, need: Need, lacks: str) -> JobError:
    start = f'the source "{name}" {lacks} a field "{need.field}"'
    if need.presence == "not parsed yet":
        return components.file.error(need.place, f'{start} before it is parsed; use a rule with stage = "parsed"')
    advice = []
    if need.presence == "lacking":
        advice.append(suggest(need.field, set(need.others) - {"data"}).rstrip("?"))
    if need.place.startswith("sources."):
        advice.append(f'if it is spelt right, declare it: attributes = {{ {need.field} = "text[]" }}')
    else:
        if len(components.file.sources) > 1:
            advice.append('if the rule is for other sources, add sources = ["NAME"] to it')
        advice.append("if the field may be absent, add optional = true to its options")
    return components.file.error(need.place, f"{start}; {'; '.join(advice)}")
