"""`verify --repair`: corrects the ledger from the index, and lets a sync repair the index."""

from collections.abc import Sequence

from indexfeed.job.components import Components
from indexfeed.operations.vectors import make_vectors
from indexfeed.sync.access.principals import keep_principals
from indexfeed.sync.control.options import Control, Options
from indexfeed.sync.recover.verify import FINDINGS, Drift, Verification, verify
from indexfeed.sync.run import run
from indexfeed.sync.scan.pass_context import Cluster


def repair(
    components: Components, sources: Sequence[str], control: Control, cluster: Cluster | None = None
) -> Verification:
    """The counts are of what was found. The status is of what is left."""
    found = verify(components, sources, control)
    if found.status == "ok":
        return found
    keep_principals(components, compare=True)
    if drifted := tuple(name for name, drift in found.sources.items() if drift.status != "ok"):
        for name in drifted:
            components.ledger.source(name)  # so that one which only the index knows is retired like any other
        found.repair = run(components, Options(drifted, reconcile=True), control, cluster)
    if components.file.embedding:
        found.notes += filter(None, [make_vectors(components, control, tidy=True).note])
    found.status = "failed"
    if not found.repair or found.repair.status != "failed":
        left = verify(components, sources, control)
        found.remaining = Drift(left.status, left.checked, *(getattr(left, finding) for finding in FINDINGS))
        found.status = left.status
    return found
