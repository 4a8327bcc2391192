"""Works out a source's report from its passes, from what became durable, and from the ledger."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.counting import counted
from indexfeed.model.report import Count, SourceReport
from indexfeed.sync.deliver.delivery import Delivery
from indexfeed.sync.scan.listing import Listing

_DURABLE: tuple[Count, ...] = ("added", "updated", "acl_updated", "deleted", "skipped")
STILL_THERE: tuple[Count, ...] = ("added", "updated", "acl_updated", "unchanged", "skipped")


class Tally:
    """A run may pass over its source more than once, and still counts each document once."""

    def __init__(self, report: SourceReport, ledger: SourceLedger, delivery: Delivery, is_feed: bool) -> None:
        """A run that `is_feed` reads only the changes, so it cannot mend what a listing has found wrong."""
        self.error: Exception | None = None
        """What ended a partition of the last pass early."""
        self.overtaken = 0
        """Documents that a late write spoilt after the last pass."""
        self.complete = False
        """Whether the last pass listed every scope."""
        self.numbers: Iterator[int] | None = None
        """For new entries, if hints are numbering some too."""
        self._report = report
        self._ledger = ledger
        self._delivery = delivery
        self._is_feed = is_feed
        self._unchanged = 0
        self._unidentified = 0

    @contextmanager
    def one_pass(self) -> Iterator[Listing]:
        """The last pass speaks for the run, less what earlier ones have counted, which it finds unchanged."""
        earlier = sum(self._delivery.counts[count] for count in STILL_THERE)
        with closing(Listing(self._ledger.census(), self.numbers)) as listing:
            try:
                yield listing
            finally:
                self._unchanged = listing.unchanged - earlier
                self._unidentified, self.error = listing.unidentified, listing.error
            self.complete = listing.complete
            self._report.notes += [text for text in listing.remarks if text not in self._report.notes]
            if self._is_feed:
                self._ledger.update(feed_problems=listing.problems)
            else:
                self._ledger.update(problems=listing.problems, feed_problems=[])

    @contextmanager
    def after_the_last_pass(self) -> Iterator[None]:
        """For permissions that are updated after the last pass, which took those documents for unchanged."""
        before = self._delivery.counts["acl_updated"]
        yield
        self._unchanged -= self._delivery.counts["acl_updated"] - before

    def count(self) -> None:
        """Fill in what is durable. This needs no ledger, so it works after any failure."""
        counts = self._delivery.counts
        for count in _DURABLE:
            setattr(self._report, count, counts[count])
        self._report.unchanged = max(0, self._unchanged + counts["unchanged"])
        if example := self._delivery.example:
            self._report.notes.append(
                f"{counted(self._delivery.incomplete, 'document was', 'documents were')} sent without some value. "
                f"In {example.id}, for one, {example.reason}"
            )

    def judge(self, acl_errors: Mapping[str, int], suspects_are_checked: bool) -> None:
        """Fill in what still needs attention."""
        census, report, name = self._ledger.census(), self._report, self._ledger.name
        report.failed, report.held = census.failed + self._unidentified, census.held
        own_problems = self._ledger.state.feed_problems if self._is_feed else self._ledger.state.problems
        failures = f"the list of failures (`indexfeed failures {name}`)"
        if report.failed:
            report.notes.append(f"{report.failed:,} failed; {failures} says why")
        if problems := [one for one in own_problems if one.scope or not self.error]:
            more = f"; {failures} has more" if len(problems) > 1 else ""
            lead = "" if self.complete else "not all of it could be listed: "  # an item without an id stops no listing
            report.notes.append(f"{lead}{problems[0].reason}{more}")
        if census.held:
            held = counted(
                census.held, "delete is held, and that document is", "deletes are held, and those documents are"
            )
            report.notes.append(
                f"{held} {'still readable' if census.held_readable else 'hidden'}. Review what is held "
                f"(`indexfeed status {name}`), and then approve it (`indexfeed sync {name} --approve-deletes`)"
            )
        if doubtful := max(census.pending, self.overtaken) + (0 if suspects_are_checked else census.suspect):
            report.notes.append(
                f"{counted(doubtful, 'document is', 'documents are')} not confirmed yet; a later run looks again"
            )
        if acl_errors:
            report.notes.append(
                f"the permissions of {counted(sum(acl_errors.values()), 'document')} could not be mapped; see "
                f"{failures}. One is {self._ledger.acl_errors.get(min(acl_errors))}"
            )
        if report.failed or report.held or doubtful or acl_errors or own_problems:
            report.status = "partial"
