"""A wrong password is tried three times at most, and a right one is not taken for wrong."""

from base64 import b64decode, b64encode

import pytest

from tests.conftest import need
from tests.crawler import Crawler
from tests.servers.nginx import Nginx, find_nginx
from tests.servers.site import Page, Site, html
from tests.sources.test_feed import rss

RIGHT, WRONG = "right-horse", "wrong-horse"
PAGES = [f"/p{number}" for number in range(12)]
CLOSED = [f"/hr/{number}" for number in range(6)]


class Gate:
    """Guards pages as a server does, and counts the wrong passwords."""

    def __init__(self, auth):
        self.auth, self.password, self.failed_logins = auth, RIGHT, []

    def guard(self, page):
        """With None, the page is closed to our account."""

        def answer(request):
            challenge = self._basic(request) if self.auth == "basic" else self._ntlm(request)
            if challenge is None and page:
                return page
            return Page(status=401, headers={"WWW-Authenticate": challenge or self.auth.upper()})

        return answer

    def _basic(self, request):
        said = request.headers["Authorization"]
        if said and b64decode(said.split()[1]).decode().endswith(f":{self.password}"):
            return None
        if said:
            self.failed_logins.append(request.path)
        return "Basic"

    def _ntlm(self, request):
        import spnego

        if not (said := request.headers["Authorization"]):
            return "NTLM"
        token = b64decode(said.split()[1])
        if token[8] == 1:
            request.ntlm = spnego.server(protocol="ntlm")
            return f"NTLM {b64encode(request.ntlm.step(token)).decode()}"
        try:
            request.ntlm.step(token)
        except spnego.exceptions.SpnegoError:
            self.failed_logins.append(request.path)
            return "NTLM"
        return None


@pytest.fixture(params=["basic", "ntlm"])
def gate(request, tmp_path, monkeypatch):
    if request.param == "ntlm":
        pytest.importorskip("spnego")
        (tmp_path / "users").write_text(f"CORP:feed:{RIGHT}\n")
        monkeypatch.setenv("NTLM_USER_FILE", str(tmp_path / "users"))
    return Gate(request.param)


@pytest.fixture
def guarded(crawler, gate):
    """A site whose home page is open to all."""
    crawler.source |= {"auth": gate.auth, "username": "CORP\\feed", "password": RIGHT, "connections": 8}
    crawler.pages |= {"/": html("home", *PAGES), **{path: gate.guard(html("page")) for path in PAGES}}
    return crawler


def checked(crawler):
    result = crawler.run("check")
    return result.exit_code, result.output


def as_feeds(crawler, paths):
    del crawler.source["seeds"]
    crawler.source |= {"type": "feed", "urls": [crawler.site.url + path for path in paths]}


def test_wrong_password_is_tried_three_times_behind_an_open_page_and_deletes_nothing(guarded, gate):
    guarded.sync()
    guarded.source["password"] = WRONG

    guarded.sync()

    assert (len(gate.failed_logins), guarded.report.status) == (3, "partial")
    assert "check username and password" in guarded.notes
    assert (guarded.found(), len(guarded.found(everything=True))) == (["/"], 13)

    guarded.source["password"] = RIGHT
    guarded.sync()
    assert (guarded.report.status, len(guarded.found())) == ("ok", 13)


def test_check_finds_a_wrong_password_behind_open_pages(guarded, gate):
    guarded.pages |= {"/": html("home", *"abcde"), **dict.fromkeys(["/a", "/b", "/c", "/d"], html("open"))}
    guarded.pages["/e"] = html("open", *PAGES)
    assert checked(guarded)[0] == 0

    guarded.source["password"] = WRONG
    status, said = checked(guarded)

    assert (status, len(gate.failed_logins)) == (1, 3)
    assert "the password was refused (401)" in said


@pytest.mark.parametrize("closed", [CLOSED, [f"/hr{number}" for number in range(6)]])
def test_right_password_reads_all_else_though_the_first_links_are_closed_to_it(guarded, gate, closed):
    guarded.pages |= {"/": html("home", *closed, "/open"), "/open": html("open", *PAGES)}
    guarded.pages |= dict.fromkeys(closed, gate.guard(None))

    guarded.sync()

    assert (guarded.found(), guarded.report.status) == (sorted(["/", "/open", *PAGES]), "ok")
    assert guarded.notes == "6 links gave no page (`indexfeed failures site --links`)"
    assert "this account may not read the page" in guarded.why(closed[0])
    assert checked(guarded)[0] == 0


def test_pages_that_close_to_a_right_password_are_hidden_and_the_others_stay(guarded, gate):
    guarded.sync()
    guarded.pages |= dict.fromkeys(PAGES[:2], gate.guard(None))

    guarded.sync()

    assert guarded.found() == sorted(["/", *PAGES[2:]])
    assert "password" not in guarded.notes


def test_open_pages_are_still_read_when_the_tries_are_used_up(guarded, gate):
    guarded.pages |= {"/": html("home", *CLOSED, "/open"), "/open": html("open", "/more"), "/more": html("more")}
    guarded.pages |= dict.fromkeys(CLOSED, gate.guard(html("page")))
    guarded.source["password"] = WRONG

    guarded.sync()

    assert (len(gate.failed_logins), guarded.found()) == (3, ["/", "/more", "/open"])


def test_servers_that_share_an_account_share_its_tries(guarded, gate):
    with Site() as other:
        other.pages |= guarded.pages
        guarded.source |= {"password": WRONG, "by_host": True, "seeds": [guarded.site.url, other.url]}

        guarded.sync()

    assert len(gate.failed_logins) == 3


def test_password_that_expires_during_a_run_is_not_tried_on_every_page(crawler):
    gate = Gate("basic")

    def expire(request):
        gate.password = "a-new-one"
        return html("hub", *PAGES)

    crawler.source |= {"username": "feed", "password": RIGHT, "connections": 1}
    crawler.pages |= {"/": gate.guard(html("home", "/hub")), "/hub": expire}
    crawler.pages |= dict.fromkeys(PAGES, gate.guard(html("page")))

    crawler.sync()

    assert (len(gate.failed_logins), crawler.report.status) == (3, "partial")


def test_wrong_password_for_feeds_is_tried_three_times_after_an_open_one_and_check_finds_it(guarded, gate):
    as_feeds(guarded, ["/open", *PAGES])
    guarded.pages |= {"/open": rss("Open"), **{path: gate.guard(rss(path)) for path in PAGES}}
    assert (guarded.sync(), checked(guarded)[0]) == ({"added": 13}, 0)
    guarded.source["password"] = WRONG

    guarded.sync()
    assert (len(gate.failed_logins), len(guarded.found())) == (3, 13)

    status, said = checked(guarded)
    assert (status, len(gate.failed_logins), "the password was refused (401)" in said) == (1, 6, True)


def test_feeds_that_close_to_a_right_password_are_hidden_and_the_others_stay(guarded, gate):
    as_feeds(guarded, [*CLOSED, "/news"])
    guarded.pages |= {path: gate.guard(rss(path)) for path in [*CLOSED, "/news"]}
    guarded.sync()
    guarded.pages |= dict.fromkeys(CLOSED, gate.guard(None))

    guarded.sync()

    assert [hit["title"] for hit in guarded.json("search", "*", "--anonymous")["hits"]] == ["/news"]
    assert "may be wrong" not in guarded.notes


def test_real_server_with_an_open_home_page_and_a_folder_for_another_account(tmp_path):
    need(find_nginx(), "nginx")
    root = tmp_path / "www"
    paths = [f"/{folder}/{number}.html" for folder in ("hr", "staff") for number in range(5)]
    for path in paths:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (root / path[1:]).write_text("page")
    (root / "index.html").write_text(html("home", *paths).body)
    rules = ""
    for folder, user in (("hr", "boss"), ("staff", "feed")):
        (tmp_path / folder).write_text(f"{user}:{{PLAIN}}{RIGHT}")
        rules += f"location /{folder}/ {{ auth_basic x; auth_basic_user_file {tmp_path / folder}; }}"
    with Nginx(root, rules) as nginx, Site() as unused:
        crawler = Crawler(tmp_path, unused)
        crawler.source |= {"seeds": nginx.url, "username": "feed", "password": WRONG}
        assert checked(crawler)[0] == 1
        nginx.take_log()
        crawler.sync()
        assert [status for status, _, _ in nginx.take_log()].count(401) == 3

        crawler.source["password"] = RIGHT
        assert checked(crawler)[0] == 0
        crawler.sync()

    assert (crawler.report.status, len(crawler.found())) == ("ok", 6)
