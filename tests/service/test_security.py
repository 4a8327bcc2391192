import json
import re

import pytest
import schemathesis
import urllib3
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from indexfeed.service.app import API, CONSOLE
from tests.clients.certificates import certify
from tests.service.served import TOKEN

OPEN = {"GET /healthz", "GET /login", "POST /login", "GET /static/console.css"}


def routes():
    values = {"{id}": "1", "{action}": "stop", "{name}": "notes", "{place}": "sources"}
    found = {
        f"{method} {route.path}" for router in API + CONSOLE for route in router.routes for method in route.methods
    }
    found = {re.sub(r"\{\w+\}", lambda name: values[name[0]], one) for one in found}
    return {one.replace("static/notes", "static/console.css") for one in found} | {"GET /openapi.json", "GET /nowhere"}


def admitted(service, refusal, **credentials):
    statuses = {route: service.request(*route.split(), **credentials).status for route in routes() - {"POST /login"}}
    return {route for route, status in statuses.items() if status != refusal} | {"POST /login"}


def test_every_route_needs_credentials(bakery):
    assert len(routes()) > 50
    assert admitted(bakery, 401, token=False) == OPEN
    assert bakery.request("GET", "/held?a=b", token=False, headers={"Accept": "text/html"}).headers["Location"] == (
        "/login?next=%2Fheld%3Fa%3Db"
    )


@pytest.mark.parametrize(
    ("role", "source", "allowed"),
    [
        ("search", None, {"GET /api/v1/search", "GET /api/v1/retrieve", "GET /api/v1/filter"}),
        ("metrics", None, {"GET /metrics"}),
        ("push", "notes", {"POST /api/v1/sources/notes/documents"}),
        ("push", "memos", set()),
    ],
)
def test_token_opens_only_its_own_routes(bakery, role, source, allowed):
    token = bakery.post("tokens", {"name": "walker", "role": role, "source": source})["token"]

    found = admitted(bakery, 403, token=token)
    bakery.call("DELETE", "tokens/walker")

    assert found == OPEN | allowed
    assert bakery.request("GET", "/api/v1/search", token=token).status == 401


def test_search_token_searches_for_one_user_and_cannot_log_in(bakery):
    token = bakery.post("tokens", {"name": "intranet"})["token"]

    assert [bakery.ids(user, token=token) for user in ("as=ann", "as=dee", "")] == [["1"], ["2", "3"], []]
    assert bakery.get("search?everything=true", token=token, status=403)
    assert bakery.get("search?as=ann&as=dee", token=token, status=400)
    assert bakery.get("search?as=", token=token, status=400)
    assert bakery.form("/login", {}, token=token).status == 401
    kept = b"".join(file.read_bytes() for file in bakery.shop.folder.rglob("*") if file.is_file())
    assert token.encode() not in kept and TOKEN.encode() not in kept
    assert token not in json.dumps(bakery.get("tokens"))


def test_every_form_needs_its_token_and_this_site(bakery):
    headers, csrf = bakery.log_in()
    forms = [route.split()[1] for route in routes() - OPEN if route.startswith("POST")]

    assert {bakery.form(path, headers, csrf="guess").status for path in forms} == {403}
    for foreign in ({"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert {bakery.form(path, headers | foreign, csrf=csrf).status for path in [*forms, "/login"]} == {403}
    assert bakery.form("/logout", headers | {"Origin": bakery.url}, csrf=csrf).status == 303
    assert bakery.request("GET", "/", token=False, headers=headers).headers["Location"] == "/login"


def test_login_ends_with_its_token_and_never_leads_to_another_site(bakery):
    token = bakery.post("tokens", {"name": "deputy", "role": "operator"})["token"]
    headers, _ = bakery.log_in(token)
    answers = [
        bakery.form("/login", {}, token=token, next=to) for to in ("/runs", "//x.example", "/\\x.example", "/\t/x")
    ]

    bakery.call("DELETE", "tokens/deputy")

    assert [answer.headers["Location"] for answer in answers] == ["/runs", "/", "/", "/"]
    assert re.search("HttpOnly.*SameSite=lax", answers[0].headers["Set-Cookie"])
    assert bakery.request("GET", "/", token=False, headers=headers).status == 303


def test_every_answer_has_the_policy_and_large_bodies_are_refused(bakery):
    answers = [bakery.request("GET", path, token=False) for path in ("/login", "/", "/static/console.js")]
    answers.append(bakery.request("POST", "/login", b"x" * 70_000, token=False))

    assert {answer.headers["Content-Security-Policy"][:37] for answer in answers} == {
        "default-src 'none'; script-src 'self'"
    }
    assert (answers[-1].status, answers[-1].json()) == (413, {"error": "the request is larger than the limit of 64 KB"})


def test_large_body_that_states_no_length_is_refused_with_the_limit(bakery):
    headers = {"Authorization": f"Bearer {bakery.token}"}

    answer = bakery.http.request("POST", f"{bakery.url}/api/v1/runs", b" " * 66_000, headers=headers, chunked=True)

    assert (answer.status, answer.json()) == (413, {"error": "the request is larger than the limit of 64 KB"})


def test_guessing_is_throttled_whatever_a_header_claims(shop, serve):
    service = serve(shop.stock(), token="short")
    made = service.post("tokens", {"name": "intranet"})["token"]

    logins = [service.form("/login", {"X-Forwarded-For": f"10.0.0.{at}"}, token=f"{at}").status for at in range(6)]
    calls = [service.request("GET", "/metrics", token=f"guess {at}").status for at in range(31)]

    assert (logins, calls) == ([401] * 5 + [429], [401] * 30 + [429])
    assert service.form("/login", {}, token="short").status == service.request("GET", "/metrics").status == 429
    assert service.ids("", token=made) == []
    assert "could be guessed" in service.log()[0]["message"]


def test_tls_accepted_hosts_and_the_first_token(shop, serve):
    certify(shop.folder, "own", "127.0.0.1")
    shop.stock().job["service"] = {"tls_cert": "own.pem", "tls_key": "own.key", "accepted_hosts": ["Feed.example:443"]}
    http = urllib3.PoolManager(ca_certs=shop.folder / "own.pem", retries=False)
    host = {"Host": "feed.example"}
    service = serve(shop, token=None, http=http)
    first = service.token

    assert service.url.startswith("https://127.0.0.1:")
    assert [
        service.request("GET", "/healthz", headers=one).status for one in (host, {}, {"Host": "feed.example:1"})
    ] == [200, 400, 400]
    assert "Secure" in service.form("/login", host, token=first).headers["Set-Cookie"]
    service.stop()
    service = serve(shop, token=None, http=http)
    assert (service.token, service.get("tokens", token=first, headers=host)) == (None, [])
    service.stop()
    service = serve(shop, "--new-token", token=None, http=http)
    assert service.get("tokens", token=first, headers=host, status=401) and service.get("tokens", headers=host) == []
    assert first not in service.log_path.read_text()


def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(shop, serve):
    shop.stock().job["sources"]["notes"] = {"type": "push"}
    shop.job["service"] = {"concurrent_runs": 1, "queue_size": 2}
    shop.json("sync")
    service = serve(shop)
    service.post(f"runs/{service.start()}/pause")  # so that no case starts a process
    schema = schemathesis.openapi.from_dict(service.request("GET", "/openapi.json").json())
    operations = [result.ok() for result in schema.get_all_operations()]
    schemathesis.checks.load_all_checks()
    checks = schemathesis.checks.CHECKS.get_by_names(["not_a_server_error", "response_schema_conformance"])

    for operation in operations:
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]
        starts_a_process = operation.path.endswith(("check", "plan"))

        @settings(max_examples=6 if starts_a_process else 25, phases=[Phase.generate])
        @given(st.one_of(modes), st.booleans())
        def tried(case, is_real):
            if "name" in (case.path_parameters or ()) and is_real:
                case.path_parameters["name"] = "notes"
            if case.operation.path.endswith("documents"):
                case.query = {"wait": 0}
            case.call_and_validate(service.url, headers={"Authorization": f"Bearer {TOKEN}"}, checks=checks)

        tried()

    assert len(operations) == sum(len(router.routes) for router in API)
