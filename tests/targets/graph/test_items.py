"""The connection, its schema and its items. The stand-in's fixture fails any test that breaks a published rule."""

from datetime import date, datetime
from decimal import Decimal

import pytest

from indexfeed import Acl, JobError
from tests.servers.proxy import Answer, Proxy
from tests.servers.site import redirect
from tests.world.world import counts


def on_item(world, id, outcome, times=10**9):
    """A fault for the writes of one document."""
    left = iter(range(times))

    def fault(method, path, body):
        is_meant = method == "PUT" and "/items/" in path and body["properties"].get("documentId") == id
        return outcome if is_meant and next(left, None) is not None else None

    world.server.graph.fault = fault


def test_first_sync_makes_the_connection_and_waits_for_its_schema(world, graph):
    graph.schema_polls = 3
    world.target["fields"] = {"editor": {"type": "text", "label": "lastModifiedBy"}}
    world.put("a")

    assert counts(world.sync()) == {"added": 1}

    labels = {label: one["name"] for one in world.server.connection.schema for label in one["labels"]}
    assert labels == {
        "title": "title",
        "url": "url",
        "createdBy": "author",
        "authors": "contributors",
        "lastModifiedBy": "editor",
        "createdDateTime": "created",
        "lastModifiedDateTime": "modified",
        "fileName": "fileName",
        "fileExtension": "fileExtension",
    }
    graph.log.clear()
    assert counts(world.sync()) == {"unchanged": 1}
    assert {method for method, path, _ in graph.log if "/external/" in path} == {"GET"}


def test_slow_registration_fails_the_run_and_the_next_goes_on_waiting(world, graph):
    graph.schema_polls, world.target["schema_timeout"] = 4, "0s"
    world.put("a")
    assert "has not registered the schema yet" in world.sync().first_error()
    del world.target["schema_timeout"]

    assert counts(world.sync()) == {"added": 1}
    assert [status for method, path, status in graph.log if method == "PATCH" and path.endswith("/schema")] == [202]


def test_failed_registration_is_reported_with_its_cause(world, graph):
    graph.schema_error = "The tenant has no licence"
    world.put("a")
    assert "The tenant has no licence" in world.sync().first_error()
    graph.schema_error = None

    assert world.sync().status == "ok"


@pytest.mark.parametrize("field", ["text", {"type": "integer", "refinable": True}])
def test_schema_grows_but_a_property_cannot_change(world, field):
    world.put("a", fields={"count": 4})
    world.sync()
    world.target["fields"] = {"count": "integer"}
    assert (counts(world.sync()), world.server.item("a")["properties"]["count"]) == ({"updated": 1}, 4)
    world.target["fields"] = {"count": field}

    report = world.sync()

    assert (report.job_error, "which Graph cannot change" in report.first_error()) == (True, True)


def test_values_of_every_type_and_any_id_are_valid(world):
    types = {"n": "number", "b": "boolean", "d": "date", "ns": "number[]", "ds": "date[]", "is": "integer[]"}
    world.target["fields"] = types | {
        "a very long name of a field, with more than 32 characters": "text[]",
        "big": "integer",
    }
    moment = datetime.fromisoformat("2024-01-31T09:30+02:00")
    values = {
        "n": Decimal("1.5"),
        "b": True,
        "d": date(1, 1, 1),
        "ns": [1, 2.5],
        "ds": [moment],
        "is": [1],
        "big": 2**70,
    }
    world.put(id := "Ü/../?#'東京" * 90, fields=values | {"author": "Zoë", "contributors": ["Zoë"], "modified": moment})

    assert world.sync().status == "ok"

    item = world.server.item(id)
    assert {name: item["properties"][name] for name in (*types, "author", "modified")} == {
        "n": 1.5,
        "b": True,
        "d": "0001-01-01T00:00:00Z",
        "ns": [1.0, 2.5],
        "ds": ["2024-01-31T07:30:00Z"],
        "is": [1],
        "author": "Zoë",
        "modified": "2024-01-31T07:30:00Z",
    }
    assert item["content"]["value"].endswith(f"big: {2**70}")


def test_large_items_go_singly_and_too_long_text_is_cut(world, graph):
    graph.max_item_bytes, world.target["max_item_size"] = 5 * 2**20, "5MB"
    world.fill(3)
    world.put("large", "é" * 2_200_000)
    world.put("huge", '"東' * 2_000_000)

    report = world.sync()

    lengths = {id: len(text) for id, (text, _) in world.indexed().items()}
    assert (counts(report), lengths["large"], lengths["huge"] // 100_000) == ({"added": 5}, 2_200_000, 20)
    assert report.target.notes == ["the text of 1 document was cut to fit max_item_size, such as huge"]


def test_change_of_permissions_sends_only_the_acl(world, graph):
    world.put("a", "kept")
    world.sync()
    world.put("a", acl=Acl({"user:ann"}))
    sent = []
    graph.fault = lambda method, path, body: sent.append((method, list(body or ()))) if "/items/" in path else None

    assert counts(world.sync()) == {"acl_updated": 1}
    assert (sent, world.indexed()) == ([("PATCH", ["acl"])], {"a": ("kept", {"ann"})})


def test_service_that_takes_no_patch_gets_the_item_back_with_its_new_acl(world, graph):
    graph.patches_items = False
    world.fill(45)
    world.put("a", "kept", fields={"author": "Zoë", "contributors": ["Zoë"]})
    world.sync()
    before = world.server.item("a")
    world.fill(45, acl=Acl({"user:bob"}))
    world.put("a", "kept", fields={"author": "Zoë", "contributors": ["Zoë"]}, acl=Acl({"user:ann"}))

    assert (world.sync().status, world.indexed()) == ("ok", world.expected())
    assert world.server.item("a") | {"acl": None} == before | {"acl": None}
    assert 405 in [status for _, _, status in graph.log]


def test_outage_of_the_whole_service_is_waited_out(world, graph):
    world.fill(5)
    world.sync()
    world.fill(5, prefix="n")
    refused = []

    def fault(method, path, body):
        if path != "/$batch" and len(refused) < 25 and (refused or "n000" in str(body)):
            refused.append(path)
            return 503
        return None

    graph.fault = fault

    assert (world.sync().status, len(refused), world.indexed()) == ("ok", 25, world.expected())


def test_damaged_id_list_does_not_make_an_item_count_as_gone(world):
    world.fill(5)
    world.sync()
    for key, item in world.server.connection.items.items():
        if key not in world.server.items().values():
            item["content"]["value"] = "?"
    world.remove("d001")
    del world.server.connection.items[world.server.items()["d002"]]

    found = world.load().verify(repair=True)

    assert (found.missing, found.stale, found.status, world.indexed()) == (1, 4, "ok", world.expected())


def test_item_that_cannot_be_read_back_holds_up_no_other(world, graph):
    world.fill(5, acl=Acl({"user:bob"}))
    world.sync()
    key = world.server.items()["d001"]
    graph.fault = lambda method, path, body: 500 if method == "GET" and path.endswith(key) else None
    world.restore_ledger()
    world.fill(5, acl=Acl({"user:ann"}))

    assert (world.sync().status, world.indexed()) == ("ok", world.expected())


def test_503_for_every_item_is_an_outage(world, graph):
    world.target["retry_for"] = "300ms"
    world.fill(30)
    graph.fault = lambda method, path, body: 503 if method == "PUT" and "documentId" in body["properties"] else None

    assert "keeps answering 503" in world.sync().first_error()


def test_connection_that_the_job_has_left_is_named_until_it_is_deleted(world, graph):
    world.put("a")
    world.sync()
    world.target["connection"] = "second"

    report = world.sync()

    assert (report.status, "the connection intranet still shows" in report.target.notes[0]) == ("partial", True)
    world.server.connection.items.clear()  # as when another job has been given its id
    assert world.sync().status == "ok"
    graph.connections["second"].state = "obsolete"
    assert "is obsolete" in world.check_target().error


@pytest.mark.parametrize(
    ("status", "reason"), [(400, "rejected it: 400"), (413, "max_item_size"), (500, "not confirm"), (503, "503")]
)
def test_one_refused_item_costs_one_document(world, status, reason):
    world.fill(30)
    on_item(world, "d007", status)

    assert counts(world.sync()) == {"added": 29, "failed": 1}
    assert reason in world.explain("d007").reason
    world.server.graph.fault = None
    assert (counts(world.sync()), world.indexed()) == ({"added": 1, "unchanged": 29}, world.expected())


@pytest.mark.parametrize("outcome", ["cut", ("after", 504), 503, 401])
def test_passing_fault_is_overcome_in_the_same_run(world, outcome):
    world.fill(5)
    on_item(world, "d002", outcome, times=1)

    assert (world.sync().status, world.indexed()) == ("ok", world.expected())


@pytest.mark.parametrize(("outer_424", "retry_after"), [(False, 0), (True, None)])
def test_throttled_requests_and_entries_are_sent_again(world, graph, outer_424, retry_after):
    graph.throttle, graph.outer_424, graph.retry_after = 0.25, outer_424, retry_after
    world.fill(60, acl=Acl({"group:staff"}, {"user:bob"}))

    assert (counts(world.sync()), world.indexed()) == ({"added": 60}, world.expected())


def test_retry_after_is_waited_for(world, graph):
    graph.retry_after = 1
    world.fill(3)
    on_item(world, "d001", 429, times=1)

    assert counts(world.sync()) == {"added": 3}


def test_pause_beyond_retry_for_fails_the_run_without_another_request(world, graph):
    graph.retry_after = 3600
    world.fill(3)
    on_item(world, "d001", 429)

    assert "asks for a pause of 3600s" in world.sync().first_error()
    assert 429 in [status for _, _, status in graph.log[-4:]]


def test_token_is_renewed_before_it_expires_and_when_it_is_refused(world, graph, monkeypatch):
    world.fill(45)
    graph.fault = lambda method, path, body: graph.expire_tokens() if len(graph.log) % 40 == 0 else None
    assert (world.sync().status, graph.tokens_issued > 1) == ("ok", True)
    graph.fault, graph.tokens_issued = None, 0
    graph.log.clear()
    clock = iter(range(0, 10**9, 500))
    monkeypatch.setattr("indexfeed.targets.graph.login.time", type("", (), {"monotonic": clock.__next__}))

    assert (world.load().verify().status, world.sync(full=True).status) == ("ok", "ok")
    assert (graph.tokens_issued > 2, 401 in {status for _, _, status in graph.log}) == (True, False)


def test_a_refusal_in_a_form_that_is_not_graphs_is_shown(world, graph):
    with Proxy(world.target["url"], lambda request: Answer(403, {"message": "closed by the gateway"})) as proxy:
        world.target["url"] = proxy.url

        assert "closed by the gateway" in world.check_target().error


@pytest.mark.parametrize("label", ["containerName", "containerUrl"])
def test_a_container_label_is_registered_once(world, graph, label):
    world.target["fields"] = {"folder": {"type": "text", "label": label}}
    world.put("a")

    assert (world.sync().status, world.sync().status) == ("ok", "ok")
    assert [one["labels"] for one in world.server.connection.schema if one["name"] == "folder"] == [[label]]
    assert len([path for method, path, _ in graph.log if method == "PATCH" and path.endswith("/schema")]) == 1


def test_wrong_secret_is_named_and_not_shown(world):
    world.target["client_secret"] = "not-the-secret"
    world.put("a")

    report = world.sync()

    assert ("AADSTS" in report.first_error(), "not-the-secret" in repr(report)) == (True, False)


def test_redirect_takes_neither_secret_nor_token_along(world, site):
    site.otherwise = redirect(f"{site.url}/elsewhere", 307)

    for key in ("url", "login_url"):
        world.target[key] = site.url
        assert "307" in world.check_target().error
    assert "/elsewhere" not in site.asked()


def test_full_connection_still_takes_changes_and_deletes(world):
    world.fill(5)
    world.sync()
    world.server.connection.state = "limitExceeded"
    world.put("new")
    world.put("d000", "edited")
    world.remove("d001")

    assert counts(world.sync()) == {"updated": 1, "deleted": 1, "unchanged": 3, "failed": 1}


def test_connection_that_is_deleted_during_a_run_is_filled_by_the_next(world, graph):
    world.fill(30)
    world.sync()
    world.fill(30, prefix="n")
    graph.fault = lambda method, path, body: world.server.drop(None) if method == "PUT" else None
    assert world.sync().status == "failed"
    graph.fault = None

    assert (world.sync().status, world.indexed()) == ("ok", world.expected())


def test_lost_ledger_finds_the_items_of_a_removed_source_across_pages_of_the_id_list(world, monkeypatch):
    monkeypatch.setattr("indexfeed.targets.graph.id_list._PAGE_BYTES", 20)
    for prefix in "ab":
        world.fill(12, prefix=prefix)
        world.sync()
    world.restore_ledger()
    world.job["sources"] = {"other": {"type": "push"}}

    assert world.sync().held == 24
    assert (world.sync(approve_deletes=True).deleted, world.indexed()) == (24, {})


def test_bookkeeping_items_are_found_by_nobody_and_do_not_grow_with_updates(world, graph):
    world.fill(3)
    world.sync()
    before = world.server.back_up(None).items
    own = before.keys() - set(world.server.items().values())

    world.sync(full=True)

    assert [graph.readers("intranet", key) for key in own] == [set(), set()]
    assert world.server.connection.items == before


def test_verify_finds_altered_and_missing_items_and_repairs_them(world, graph):
    world.fill(3, acl=Acl({"user:ann"}))
    world.sync()
    world.server.item("d000")["acl"].append({"type": "everyone", "value": graph.tenant, "accessType": "grant"})
    del world.server.connection.items[world.server.items()["d001"]]

    found = world.load().verify(repair=True)

    assert (found.wrong_permissions, found.missing, world.indexed()) == (1, 1, world.expected())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"connection": "my-docs"}, "3 to 32 letters and digits"),
        ({"max_item_size": "100MB"}, "to 30MB"),
        ({"connection": "SharePoint"}, "is reserved"),
        ({"tenant": "example.onmicrosoft.com"}, "must be the GUID"),
        ({"url": "http://graph.example"}, "must begin with https://"),
        ({"fields": {f"f{number}": "text" for number in range(111)}}, "has 1 too many"),
        ({"fields": {"a": {"type": "date", "label": "iconUrl"}}}, "needs the type text"),
    ],
)
def test_settings_that_graph_would_refuse_are_refused_first(world, settings, message):
    world.target |= settings

    with pytest.raises(JobError, match=message):
        world.load()


def test_schema_of_the_most_fields_is_registered(world):
    world.target["fields"] = {f"f{number}": "text" for number in range(110)}

    assert (world.sync().status, len(world.server.connection.schema)) == ("ok", 128)
