"""Writes a source's summary, with its failures grouped by cause."""

from collections.abc import Iterator, Mapping
from itertools import chain

from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.ledger.items.summary import Summary
from indexfeed.sync.finish.causes import group_by_cause


def write_summary(ledger: SourceLedger, acl_errors: Mapping[str, int]) -> None:
    """`acl_errors` is what `SourceLedger.count_acl_errors` gives."""
    census = ledger.census()
    counts = census.documents, census.pending, census.failed, census.skipped, census.held, census.hidden
    newest_hold = ledger.newest_hold() if census.held else 0
    causes, no_text = group_by_cause(_failures(ledger, acl_errors)), ledger.count_no_text()
    ledger.update(summary=Summary(*counts, sum(acl_errors.values()), newest_hold, causes, no_text))


def _failures(ledger: SourceLedger, acl_errors: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    if ledger.census().failed:
        for item in chain.from_iterable(ledger.pages("failed")):
            is_repeat = item.repeats and item.state != "failed"
            yield item.id, "the source lists this id more than once" if is_repeat else item.reason or "unknown"
    reasons = ledger.acl_errors.some(list(acl_errors))
    yield from ((id, reasons[acl]) for id, acl in ledger.with_acls(list(reasons), sent=False))
