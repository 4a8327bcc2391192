"""A search checks each ranked document once more, in case it has changed meanwhile.

That check would also hide a stale or forbidden passage, which then only takes the place of a good one. So the tests of
an index that is at rest demand that it drops nothing.
"""

from unittest import mock

from indexfeed.targets.searching import hits


def no_late_trimming():
    load = hits._load

    def load_all(view, keys):
        loaded = load(view, keys)
        assert loaded.keys() == set(keys), "a passage was ranked whose document is gone, or closed to this reader"
        return loaded

    return mock.patch.object(hits, "_load", load_all)
