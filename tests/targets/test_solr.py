from indexfeed.targets.solr.target import SolrTarget
from indexfeed.testing import check_target


def settings(server, **more):
    return {key: value for key, value in server.new_index().items() if key != "type"} | more


def test_a_core_passes_the_conformance_check(solr, tmp_path):
    check_target(SolrTarget, settings(solr), tmp_path)
