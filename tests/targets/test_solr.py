import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import get_args
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from indexfeed import Absent, Delete, Document, JobError, Rejected, SetAcl, TargetError, Unconfirmed, Upsert
from indexfeed.model.access.acl import EVERYBODY, NOBODY, Acl
from indexfeed.model.content.document import pack
from indexfeed.model.contracts.search import Everything, Search
from indexfeed.model.contracts.target import ALTERED
from indexfeed.query.parser import parse
from indexfeed.targets.local.settings import Language
from indexfeed.targets.local.target import LocalTarget
from indexfeed.targets.solr import layout, recipes
from indexfeed.targets.solr.target import SolrTarget
from indexfeed.testing import check_target
from indexfeed.testing.harness import MemoryContext, build
from tests.servers.proxy import Answer, Proxy
from tests.servers.solr import IS_SOLR_9
from tests.world.world import World

CLASSIC_CONFIG = """<config>
  <luceneMatchVersion>10.3</luceneMatchVersion>
  <schemaFactory class="ClassicIndexSchemaFactory"/>
  <updateHandler class="solr.DirectUpdateHandler2"><updateLog/></updateHandler>
  <requestHandler name="/select" class="solr.SearchHandler">
    <lst name="defaults">
      <str name="defType">edismax</str><str name="qf">all</str><str name="q.op">AND</str><str name="fl">key</str>
    </lst>
  </requestHandler>
  <updateRequestProcessorChain name="lenient">
    <processor class="solr.TolerantUpdateProcessorFactory"/>
    <processor class="solr.DistributedUpdateProcessorFactory"/>
    <processor class="solr.RunUpdateProcessorFactory"/>
  </updateRequestProcessorChain>
</config>"""
CLASSIC_SCHEMA = """<schema name="shop" version="1.7">
  <uniqueKey>key</uniqueKey>
  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="ignored" class="solr.StrField" indexed="false" stored="false" docValues="false"/>
  <fieldType name="int" class="solr.IntPointField"/>
  <fieldType name="long" class="solr.LongPointField"/>
  <fieldType name="float" class="solr.FloatPointField"/>
  <fieldType name="text" class="solr.TextField">
    <analyzer><tokenizer name="standard"/><filter name="lowercase"/></analyzer>
  </fieldType>
  <field name="key" type="string"/>
  <field name="_version_" type="long" indexed="false" stored="false"/>
  <field name="headline" type="text"/>
  <field name="body" type="text" stored="true"/>
  <field name="all" type="text" stored="false" multiValued="true"/>
  <field name="readers" type="string" multiValued="true"/>
  <field name="barred" type="string" multiValued="true" stored="false"/>
  <field name="stock" type="int"/>
  <field name="cost" type="float"/>
  <dynamicField name="*_s" type="string"/>
  <copyField source="body" dest="all"/>
</schema>"""
RENAMED = {
    "title": "headline",
    "content": "body",
    "price": "cost",
    "code": "code_s",
    "indexfeed_allow": "readers",
    "indexfeed_deny": "barred",
    "indexfeed_words": False,
    **{f"indexfeed_{role}": f"{role}_s" for role in ("job", "source", "id", "hash", "record")},
}
AWKWARD = [
    "group:${user.home}",
    "group:${a:b}",
    "group:{!lucene}*:*",
    "group:cn=a,dc=b|c",
    "group:back\\slash\\",
    "group:\\u0041",
    "group:o'neil \"jr\" ') OR (*:*",
    "group:two\r\nlines\tand\x01\x85 /* <more> &amp; */",
    "group:東京 😀\ue000",
    "group:*",
]


def settings(server, **more):
    return {key: value for key, value in server.new_index().items() if key != "type"} | more


@pytest.fixture
def opened(tmp_path):
    with ExitStack() as stack:

        def open_target(table, kind=SolrTarget, prepare=True):
            target = stack.enter_context(closing(build(kind, table, MemoryContext(tmp_path, "job", sources=["s"]))))
            if prepare:
                target.prepare()
            return target

        yield open_target


def upsert(id, content="text", acl=EVERYBODY, title="A title", **fields):
    document = Document(id, title, content, fields)
    return Upsert(id, document, acl, f"hash-{id}", pack(document))


def fill(target, *operations, marker="1"):
    assert list(target.write("s", operations)) == [None] * len(operations)
    target.commit("s", marker)


def found(target, query="*", principals=None, **more):
    request = Search(Everything() if query == "*" else parse(query), limit=100, **more)
    return [hit.id for hit in target.search(request, principals).hits]


def hashes(target):
    return {one.id: one.content_hash for batch in target.holdings("s") for one in batch}


def select(solr, table, **params):
    """As an application would."""
    with urlopen(f"{solr.url}/{table['index']}/select", urlencode({"q": "*:*", **params}).encode()) as answer:
        return json.load(answer)["response"]


def classic(solr, schema=CLASSIC_SCHEMA, config=CLASSIC_CONFIG, **more):
    """A core with a configuration in its own folder, as `bin/solr create` makes it."""
    table = settings(solr, **{"fields": RENAMED} | more)
    folder = shutil.move(solr.configsets / table["index"], solr.configsets.parent / table["index"])
    for name, text in (("solrconfig.xml", config), ("schema.xml", schema)):
        (folder / "conf" / name).write_text(text)
    solr.ok("GET", f"/admin/cores?action=CREATE&name={table['index']}")
    return table


def make_one_that_guesses_types(solr, name, configset):
    """SolrCloud makes its own copy of `_default`."""
    if solr.cloud:
        solr.ok("GET", f"/admin/collections?action=CREATE&name={name}&numShards=1")
    else:
        solr.ok("GET", f"/admin/cores?action=CREATE&name={name}&configSet={configset}")


def check_rebuild(solr, table, opened):
    target = opened(table)
    fill(target, upsert("old"), marker="old")
    abandoned = target.successor()
    for round in ("first", "second"):
        before, marker = found(target), target.markers()
        successor = target.successor()
        successor.prepare()
        assert not successor.markers()
        fill(successor, upsert(f"{round}-a"), upsert(f"{round}-b"), marker=round)
        assert (found(target), opened(table).markers()) == (before, marker)
        target.give_way_to(successor)
        successor.discard()
        assert sorted(found(target)) == [f"{round}-a", f"{round}-b"]
        assert opened(table).markers() == target.markers() == {"s": round}
    abandoned.discard()
    fill(target, upsert("later"), marker="later")
    assert select(solr, table)["numFound"] == 3
    listing = "/admin/collections?action=LIST" if solr.cloud else "/admin/cores?action=STATUS&indexInfo=false"
    names = solr.ok("GET", listing)["collections" if solr.cloud else "status"]
    assert len([name for name in names if name.startswith(table["index"])]) == 1


def check_swaps_that_are_cut_short(solr, table, opened):
    """An application's alias, INDEX-app, comes back to the index."""
    name = table["index"]

    def fault(request):
        return Answer(403) if f"action=CREATEALIAS&name={name}&" in request.path else None

    def aliases():
        return solr.ok("GET", "/admin/collections?action=LISTALIASES")["aliases"]

    with Proxy(solr.url, fault) as proxy:
        target = opened(table | {"url": proxy.url})
        successor = target.successor()
        for afterwards in (lambda: opened(table).commit("s", "the next run's"), successor.discard):
            with pytest.raises(TargetError, match="CREATEALIAS"):
                target.give_way_to(successor)
            assert aliases()[f"{name}-app"] != name
            afterwards()
            assert (aliases()[f"{name}-app"], aliases().get(name)) == (name, None)


def test_a_core_passes_the_conformance_check(solr, tmp_path):
    check_target(SolrTarget, settings(solr, url=solr.url.removesuffix("/solr")), tmp_path)


@pytest.mark.xdist_group("early")  # alone, it would start last
def test_solrcloud_passes_the_conformance_check_and_rebuilds_behind_an_alias(solr_cloud, tmp_path, opened):
    made, sharded = settings(solr_cloud), settings(solr_cloud)
    name = sharded["index"]
    solr_cloud.ok("GET", f"/admin/collections?action=CREATE&name={name}&numShards=2")
    solr_cloud.ok("GET", f"/admin/collections?action=CREATEALIAS&name={name}-app&collections={name}")

    check_target(SolrTarget, sharded, tmp_path)
    results = opened(sharded | {"fields": {"stock": "stock_i"}}).write(
        "s", [upsert("a"), SetAcl("none", NOBODY), upsert("b", stock="many")]
    )
    check_swaps_that_are_cut_short(solr_cloud, sharded, opened)
    successor = opened(sharded).successor()
    opened(sharded).give_way_to(successor)
    check_rebuild(solr_cloud, made, opened)

    assert [type(one) for one in results] == [type(None), Absent, Rejected]
    cluster = solr_cloud.ok("GET", "/admin/collections?action=CLUSTERSTATUS")["cluster"]
    assert cluster["aliases"][name] == cluster["aliases"][f"{name}-app"]
    assert len(cluster["collections"][cluster["aliases"][name]]["shards"]) == 2
    assert cluster["collections"][cluster["aliases"][made["index"]]]["configName"].startswith(made["index"])


@pytest.mark.xdist_group("early")
@pytest.mark.parametrize("routing", ["router.name=implicit&shards=a,b", "numShards=2&router.field=region_s"])
def test_a_collection_that_could_hold_an_id_in_two_shards_is_refused(solr_cloud, opened, routing):
    name = (table := settings(solr_cloud))["index"]
    solr_cloud.ok("GET", f"/admin/collections?action=CREATE&name={name}-real&{routing}&createNodeSet=EMPTY")
    solr_cloud.ok("GET", f"/admin/collections?action=CREATEALIAS&name={name}&collections={name}-real")

    for index in (name, f"{name}-real"):
        with pytest.raises(JobError, match="does not route documents by id"):
            opened(table | {"index": index})


@pytest.mark.xdist_group("early")
def test_a_collection_whose_routing_may_not_be_read_is_refused(solr_cloud, opened):
    opened(table := settings(solr_cloud))

    def forbid(words):
        return lambda request: Answer(403) if words in request.path else None

    for words in ("/admin/", "CLUSTERSTATUS"):
        with Proxy(solr_cloud.url, forbid(words)) as proxy, pytest.raises(JobError, match="collection-admin-read"):
            opened(table | {"url": proxy.url})
    with Proxy(solr_cloud.url, forbid("action=CREATE")) as proxy:
        fill(target := opened(table | {"url": proxy.url}), upsert("1"))
        assert found(target) == ["1"]


def test_solr_has_a_stemmer_for_every_language(solr, opened):
    opened(table := settings(solr, language="german"))
    types = [
        one | {"name": language}
        for language in get_args(Language)
        for one in recipes.commands({}, None, language, (), ())["add-field-type"]
        if one["name"] == recipes.TEXT_TYPE
    ]

    solr.ok("POST", f"/{table['index']}/schema", {"add-field-type": types})
    fill(target := opened(table), upsert("1", "Häuser"))

    assert found(target, "haus") == ["1"]


@pytest.mark.xdist_group("early")
def test_solrcloud_that_copies_no_trusted_configset_still_gets_a_collection_with_its_own(solr_cloud, opened):
    """Solr 9 without authentication refuses so by itself. For Solr 10, the proxy does."""
    words = "Can't create a configset with an unauthenticated request from a trusted baseConfigSet"

    def refuse(request):
        if "/admin/configs" in request.path and "action=CREATE" in request.path and not IS_SOLR_9:
            return Answer(401, {"error": {"msg": words, "code": 401}})
        return None

    with Proxy(solr_cloud.url, refuse) as proxy:
        table = settings(solr_cloud, url=proxy.url)
        fill(target := opened(table), upsert("1"))
        target.give_way_to(successor := target.successor())
        successor.discard()
        fill(target, upsert("2"))
        assert found(target) == ["2"]
    own = f"{table['index']}.AUTOCREATED"
    collections = solr_cloud.ok("GET", "/admin/collections?action=CLUSTERSTATUS")["cluster"]["collections"]
    assert [one["configName"] for name, one in collections.items() if name.startswith(table["index"])] == [own]

    refusal = Answer(401, {"error": {"msg": words, "code": 401}})
    with (
        Proxy(solr_cloud.url, lambda request: refusal if "/admin/configs" in request.path else None) as proxy,
        pytest.raises(JobError, match=f"create the collection .* yourself.*{words}"),
    ):
        opened(settings(solr_cloud, url=proxy.url, configset="ours"))


def test_a_core_is_not_made_from_the_shared_configset(solr, opened):
    table = settings(solr)
    shutil.rmtree(solr.configsets / table["index"])

    with pytest.raises(JobError, match=f"bin/solr create -c {table['index']}"):
        opened(table)

    assert not opened(table, prepare=False).markers()


def test_two_jobs_may_make_one_core_and_its_fields_at_once(solr, opened):
    table = settings(solr)
    targets = [opened(table, prepare=False) for _ in range(2)]

    def feed(at):
        targets[at].prepare()
        fill(targets[at], upsert(str(at), size=[5, "large"][at]))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(feed, range(2)))

    assert (found(opened(table), "size:5"), found(opened(table), "size:large")) == (["0"], ["1"])


def test_searches_agree_with_the_local_index(solr, opened):
    documents = [
        upsert("1", "The annual_report.pdf of Café Zürich", title="banana", n=3, x=1.5, day=date(2024, 1, 31), ok=True),
        upsert("2", "running reports, annual ones", title="Cherry", n=-4, x=1e20, tags=["Red wine", "b"], ok=False),
        upsert("3", "${user.home} {!lucene} 東京都", title="Apple", n=2**62, day=date(1960, 5, 1), tags=["b"]),
        upsert("4", " ".join(f"annual r{number}" for number in range(1500)), title=None, x=-2.0),
    ]
    ours, local = opened(settings(solr)), opened({}, LocalTarget)
    for target in (ours, local):
        fill(target, *documents)
        fill(target, upsert("5", title=None, n=3.5), SetAcl("1", NOBODY))

    for query in (
        *("report", "cafe zurich", "run", '"annual report"', '"report annual"', "annual -cafe", "-annual", "zur*"),
        *(
            "annual_rep*",
            "annual_r14*",
            "東京",
            '"${user.home}"',
            "{!lucene}",
            "wine",
            "tags:red",
            "tags:*",
            "id:2",
            "n:3",
        ),
        *("n:[-5 TO 4]", "x:[2 TO *]", "day:1960", "day:[2024-01-31 TO *]", "ok:false", "banana OR cherry", "source:s"),
    ):
        assert sorted(found(ours, query)) == sorted(found(local, query)) != [], query
    assert not found(ours, '"pdf report"')
    assert "4" in found(ours, "annual_r*")
    for field, having in (("title", 3), ("n", 4), ("x", 3), ("day", 2), ("ok", 2)):
        for descending in (False, True):
            orders = [found(target, sort=field, descending=descending)[:having] for target in (ours, local)]
            assert orders[0] == orders[1], (field, descending)
    request = Search(Everything(), facets=("tags", "n", "x", "day", "ok", "source"))
    assert ours.search(request, None).facets == local.search(request, None).facets


def test_values_read_back_as_sent_until_they_are_altered(solr, opened, monkeypatch):
    table = settings(solr)
    make_one_that_guesses_types(solr, table["index"], table["index"])
    target = opened(table)
    moments = [datetime(2024, 1, 31, 9, 30, 0, 120_999, UTC), datetime(1, 1, 1, tzinfo=timezone(timedelta(hours=2)))]
    fields = {
        "at": moments,
        "blank": "",
        "none": [],
        "big": [2**62 + 1, 0.5],
        "cost": Decimal("0.10"),
        "set": "2024-01-31",
    }
    fill(target, upsert("1", score=1, _version_=7, **fields), upsert("2", n=1))
    monkeypatch.setattr(layout, "_MOST_FIELDS", 0)
    full = opened(table)
    fill(full, upsert("3", homeless="zebra"), SetAcl("3", NOBODY), SetAcl("1", NOBODY))

    solr.ok("POST", f"/{table['index']}/update", [{"id": "job/s/2", "n": {"set": 2}}])

    assert hashes(full) == {"1": "hash-1", "2": ALTERED, "3": "hash-3"}
    assert found(full, "zebra") == ["3"]
    assert found(full, "set:2024") == ["1"]


@pytest.mark.parametrize("more", [{}, {"pipeline": "lenient"}])
def test_a_classic_schema_is_fed_under_its_own_names_and_a_bad_document_costs_only_itself(solr, opened, more):
    catch_all = '<dynamicField name="*" type="ignored"/></schema>'
    table = classic(solr, CLASSIC_SCHEMA.replace("</schema>", catch_all), id="{id}", **more)
    target, barred = opened(table), Acl({"public"}, {"user:b", "user:a"})

    results = target.write(
        "s",
        [
            upsert("1", "first", barred, price=0.1, code=17, stock=5),
            upsert("2", stock="many"),
            SetAcl("missing", NOBODY),
            upsert("3", unknown=1),
            upsert("4", "second", barred),
            SetAcl("4", EVERYBODY),
        ],
    )
    target.commit("s", "1")

    assert [type(one) for one in results] == [type(None), Rejected, Absent, Rejected, type(None), type(None)]
    assert "many" in results[1].reason
    held = {one.id: (one.content_hash, one.acl_hash) for one in target.look_up("s", ["1", "2", "4", "missing"])}
    assert held == {"1": ("hash-1", barred.digest), "4": ("hash-4", EVERYBODY.digest)}
    assert found(target, "first OR second OR 3000000000", {"public", "user:a"}) == ["4"]
    assert found(target, "stock:[1 TO 9000000000]") == ["1"]
    assert select(solr, table, q="all:second", fq=target.filter({"public"}))["docs"] == [{"key": "4"}]


@pytest.mark.parametrize(
    ("sound", "unsound", "message"),
    [
        ('"body" type="text" stored="true"', '"body" type="text" stored="false"', '"body" is neither stored'),
        ('"all" type="text" stored="false"', '"all" type="text"', '"all" is stored and the target'),
        ('"readers" type="string" multiValued="true"', '"readers" type="string"', "must be multiValued"),
        ('"readers" type="string"', '"readers" type="string" default="public"', "have no default"),
        ('"readers" type="string"', '"readers" type="string" required="true"', "not be required"),
        ('"readers" type="string"', '"readers" type="text"', "does not match exactly"),
        ('"barred" type="string"', '"barred" type="string" useDocValuesAsStored="false"', '"barred" is neither'),
        ('<dynamicField name="*_s" type="string"/>', "", "has no field for indexfeed_job"),
    ],
)
def test_a_schema_that_could_lose_content_or_permissions_is_refused(solr, opened, sound, unsound, message):
    with pytest.raises(JobError, match=message):
        opened(classic(solr, CLASSIC_SCHEMA.replace(sound, unsound)))


def test_a_core_without_an_update_log_is_refused(solr, opened):
    with pytest.raises(JobError, match="no updateLog"):
        opened(classic(solr, config=CLASSIC_CONFIG.replace("<updateLog/>", "")))


def test_a_document_whose_permissions_could_never_be_changed_is_rejected(solr, opened):
    target = opened(classic(solr))

    results = target.write("s", [upsert("a\uffff"), upsert("b\x01\x85"), upsert("c\ufffe"), Delete("d\uffff")])
    fill(target, SetAcl("b\x01\x85", NOBODY))

    assert [type(one) for one in results] == [Rejected, type(None), Rejected, type(None)]
    assert (found(target), found(target, principals={"public"})) == (["b\x01\x85"], [])


@pytest.mark.parametrize("command", [{"add-field": {"name": "set"}}, {"add-dynamic-field": {"name": "*"}}])
def test_a_change_of_permissions_is_never_taken_for_a_child_document(solr, opened, command):
    target = opened(table := settings(solr))
    solr.ok("POST", f"/{table['index']}/schema", {verb: spec | {"type": "ignored"} for verb, spec in command.items()})

    fill(target, upsert("1"), SetAcl("1", Acl({"user:a"})))

    assert (hashes(target), select(solr, table)["numFound"]) == ({"1": "hash-1"}, 1)


def chain(kind, options, name='name="own" default="true"'):
    processor = f'<processor class="solr.{kind}ProcessorFactory">{options}</processor>'
    run = '<processor class="solr.RunUpdateProcessorFactory"/>'
    return f"<updateRequestProcessorChain {name}>{processor}{run}</updateRequestProcessorChain>"


CUT = '<int name="maxLength">9</int>'
STRINGS = '<str name="typeClass">solr.StrField</str>'
BARRED = '<str name="fieldName">barred</str>'
REPLACE = '<str name="pattern">:</str><str name="replacement">_</str>'
BY_DEFAULT = '<initParams path="/update/**"><lst name="defaults"><str name="update.chain">own</str></lst></initParams>'
BY_NAME = f"""<updateProcessor name="first" class="solr.FirstFieldValueUpdateProcessorFactory">{BARRED}
</updateProcessor>{chain("LogUpdate", "", 'name="own" default="true" processor="first"')}"""
FIXED_FILTER = '<initParams path="/select"><lst name="invariants"><str name="fq">*:*</str></lst></initParams>'


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (chain("TruncateFieldUpdate", STRINGS + CUT), "TruncateField processor"),
        (chain("TruncateFieldUpdate", BARRED + CUT, 'name="own"') + BY_DEFAULT, 'permissions in "barred"'),
        (chain("IgnoreFieldUpdate", '<arr name="fieldRegex"><str>x</str><str>bar.*</str></arr>'), '"barred"'),
        (chain("RegexReplace", REPLACE), "RegexReplace processor"),
        (chain("CloneFieldUpdate", '<str name="source">body</str><str name="dest">readers</str>'), '"readers"'),
        (BY_NAME, "FirstFieldValue processor"),
        (FIXED_FILTER, "has an invariant fq"),
    ],
)
def test_configuration_that_could_change_or_bypass_permissions_is_refused(solr, opened, more, message):
    table = classic(solr, config=CLASSIC_CONFIG.replace("</config>", f"{more}</config>"))

    with pytest.raises(JobError, match=message):
        opened(table)


@pytest.mark.parametrize(
    "more",
    [
        chain("TruncateFieldUpdate", '<str name="fieldName">headline</str>' + CUT),
        chain("TruncateFieldUpdate", BARRED + CUT, 'name="unused"'),
        chain("RegexReplace", REPLACE + f'<lst name="exclude">{STRINGS}</lst>'),
    ],
)
def test_update_chain_that_spares_the_permissions_is_used(solr, opened, more):
    target = opened(classic(solr, config=CLASSIC_CONFIG.replace("</config>", f"{more}</config>")))

    fill(target, upsert("1", acl=Acl({"group:the-whole-staff"}, {"user:a-long-name"})))

    readers = (["group:the-whole-staff"], ["group:the-whole-staff", "user:a-long-name"])
    assert [target.search(Search(Everything()), one).total for one in readers] == [1, 0]


def test_an_unknown_update_chain_fails_the_batch_and_not_its_documents(solr, opened):
    with pytest.raises(TargetError, match="nonesuch"):
        opened(classic(solr, pipeline="nonesuch")).write("s", [upsert("1"), upsert("2")])


def test_an_account_that_may_only_feed_its_index_is_enough(solr, opened):
    with Proxy(solr.url, lambda request: Answer(403) if "/admin/" in request.path else None) as proxy:
        fill(target := opened(classic(solr, url=proxy.url)), upsert("1"))

        assert (found(target), target.markers()) == (["1"], {"s": "1"})


def test_a_500_or_413_for_one_document_costs_only_that_one(solr, opened):
    def fault(request):
        if b"poison" in request.body:
            return Answer(500, {"error": {"code": 500, "msg": "it broke"}})
        return Answer(413) if b"huge" in request.body else None

    with Proxy(solr.url, fault) as proxy:
        target = opened(classic(solr, url=proxy.url))
        results = target.write("s", [upsert("1"), upsert("2", "poison"), upsert("3"), upsert("4", "huge")])

        assert [type(one) for one in results] == [type(None), Unconfirmed, type(None), Rejected]
        assert sum(b"poison" in request.body for request in proxy.requests) <= 5  # once in each halving
        assert set(hashes(target)) == {"1", "3"}


def test_a_filter_takes_any_principal_as_a_value_and_thousands_of_them(solr, opened):
    target = opened(table := settings(solr, id="{id}"))
    allowed = [upsert(f"allow-{at}", acl=Acl({name})) for at, name in enumerate(AWKWARD)]
    denied = [upsert(f"deny-{at}", acl=Acl({"public"}, {name})) for at, name in enumerate(AWKWARD)]
    fill(target, *allowed, upsert("part", acl=Acl({"group:cn=a", "group:A", "group:b"})))
    fill(target, *(upsert(one.id) for one in denied), *(SetAcl(one.id, one.acl) for one in denied))
    many = {f"group:cn=team {number},dc=example" for number in range(6000)}

    for principals in [*({"public", name} for name in AWKWARD), {"public", *AWKWARD[::2], *many}, set()]:
        docs = select(solr, table, fq=target.filter(principals), rows=100, **{"q.op": "AND"})["docs"]
        readable = {one.id for one in (*allowed, *denied) if one.acl.permits(principals)}
        assert {one["id"] for one in docs} == set(found(target, principals=principals)) == readable


def test_a_marker_is_no_document_and_does_not_outlive_a_restore_or_a_wipe(solr, opened):
    target = opened(table := settings(solr))
    fill(target, upsert("1"), marker="1")
    backups = [solr.back_up(table["index"])]
    fill(target, upsert("1", "newer"), marker="2")
    backups.append(solr.back_up(table["index"]))
    fill(target, upsert("1", "newest"), marker="${3}")
    assert (opened(table).markers(), select(solr, table)["numFound"]) == ({"s": "${3}"}, 1)

    seen = ["1", "2", "${3}"]  # the ledger takes over whichever marker it was compared under
    for backup in backups:
        solr.restore(table["index"], backup)
        seen.append(opened(table).markers()["s"])
    assert len(set(seen)) == 5

    solr.ok("POST", f"/{table['index']}/update?commit=true", {"delete": {"query": "*:*"}})
    assert not opened(table).markers()


@pytest.mark.parametrize("by_a_worker", [False, True])
def test_a_marker_stands_while_its_own_run_deletes_the_newest_document(solr, opened, by_a_worker):
    fill(opened(table := classic(solr)), upsert("1"), upsert("2"))
    target = opened(table)
    before = target.markers()

    if by_a_worker:
        target.expect_others()
    (opened(table) if by_a_worker else target).write("s", [Delete("2")])

    assert set(hashes(target)) == {"1"}
    assert target.markers() == before == {"s": "1"} != opened(table).markers()


def test_nothing_is_sent_to_a_core_that_was_made_anew_and_would_guess_types(solr, opened):
    target, other = opened(table := settings(solr)), settings(solr)
    solr.drop(table["index"])
    make_one_that_guesses_types(solr, table["index"], other["index"])

    with pytest.raises(TargetError, match="deleted or replaced"):
        target.write("s", [upsert("1")])


def test_a_rebuild_swaps_cores_that_share_a_configset(solr, opened):
    check_rebuild(solr, settings(solr), opened)


def test_a_rebuild_keeps_a_configuration_that_is_in_the_old_cores_folder(solr, opened):
    table = classic(solr)
    try:
        check_rebuild(solr, table, opened)
        solr.ok("GET", f"/admin/cores?action=RELOAD&core={table['index']}")
        assert opened(table).markers() == {"s": "later"}
    finally:
        solr.drop(table["index"])
        shutil.rmtree(solr.configsets.parent / table["index"], ignore_errors=True)


def test_fields_that_a_failed_rebuild_added_can_be_used_by_the_old_core(solr, opened):
    target = opened(settings(solr))
    successor = target.successor()
    fill(successor, upsert("1", colour="red"))
    successor.discard()

    fill(target, upsert("2", colour="red"))

    assert found(target, "colour:red") == ["2"]


def test_several_cores_are_refused_also_for_an_account_that_may_only_feed_its_index(solr, opened):
    with Proxy(solr.url, lambda request: Answer(403) if "/admin/" in request.path else None) as proxy:
        table = classic(solr, url=[proxy.url, proxy.url.replace("127.0.0.1", "localhost")])

        with pytest.raises(JobError, match="name only the leader"):
            opened(table)


def test_a_backup_that_is_restored_after_a_crashed_refill_is_noticed(tmp_path, solr):
    world = World(tmp_path, solr)
    world.job["commit_interval"] = "1h"
    world.fill(6)
    world.sync()
    backup = world.back_up_index()
    world.remove("d002")
    world.sync()
    world.restore_index()
    world.crash(when=lambda step: step == "written")
    world.restore_index(backup)

    assert (world.sync().status, world.indexed()) == ("ok", world.expected())
