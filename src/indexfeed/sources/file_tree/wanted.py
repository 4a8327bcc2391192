"""For a look-up: the few files that a walk is to list, and the folders that lead to them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from indexfeed.model.contracts.outcomes import Missing, ScanOutcome, ScopeDenied, ScopeFailed
from indexfeed.model.contracts.scope import covering
from indexfeed.model.errors import SourceError
from indexfeed.sources.file_tree.settings import TreeSettings


class WantedFiles:
    def __init__(self, ids: Iterable[str]) -> None:
        self._names: defaultdict[str, set[str]] = defaultdict(set)
        for id in ids:
            prefix = ""
            for name in id.split("/"):
                self._names[prefix].add(name)
                prefix += f"{name}/"

    def names_in(self, prefix: str) -> set[str]:
        """As they are written in ids."""
        return self._names.get(prefix, set())


def look_up_files(
    settings: TreeSettings, ids: Sequence[str], walk: Callable[[str, WantedFiles], Iterable[ScanOutcome]]
) -> Iterator[ScanOutcome | Missing]:
    """`walk` lists the wanted files of one root, and takes the same way to them as a scan does."""
    by_root: defaultdict[str, list[str]] = defaultdict(list)
    for id in ids:
        if located := settings.locate(id):
            by_root[located[0]].append(id)
    listed: set[str] = set()
    unlisted: set[str] = set()
    for root, own in by_root.items():
        try:
            for outcome in walk(root, WantedFiles(own)):
                if isinstance(outcome, list):
                    listed.update(entry.id for entry in outcome)
                elif isinstance(outcome, ScopeFailed | ScopeDenied):
                    unlisted.add(outcome.scope)
                yield outcome
        except SourceError:
            if root not in unlisted:  # else it has been reported, and the other roots go on
                raise
    yield from (Missing(id) for id in ids if id not in listed and covering(id, unlisted) is None)
