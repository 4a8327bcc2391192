"""`verify --repair`: corrects the ledger from the index, and lets a sync mend the index."""

from collections.abc import Sequence

from indexfeed.job.parts import Parts
from indexfeed.sync.options import Control, Options
from indexfeed.sync.principals import keep_principals
from indexfeed.sync.run import run
from indexfeed.sync.verify import FINDINGS, Drift, Verification, verify


def repair(parts: Parts, sources: Sequence[str], control: Control) -> Verification:
    """The counts are of what was found. The status is of what is left."""
    found = verify(parts, sources, control)
    if found.status == "ok":
        return found
    keep_principals(parts, compare=True)
    if drifted := tuple(name for name, drift in found.sources.items() if drift.status != "ok"):
        for name in drifted:
            parts.ledger.source(name)  # so that one which only the index knows is retired like any other
        found.repair = run(parts, Options(drifted, reconcile=True), control)
    found.status = "failed"
    if not found.repair or found.repair.status != "failed":
        left = verify(parts, sources, control)
        found.remaining = Drift(left.status, left.checked, *(getattr(left, finding) for finding in FINDINGS))
        found.status = left.status
    return found
