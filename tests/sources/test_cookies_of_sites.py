"""A site's cookies are sent back where a page needs them, and open nothing that they should not."""

from itertools import count

import pytest

from tests.servers.site import Page, Site, html, redirect
from tests.sources.test_feed import rss
from tests.sources.test_passwords import CLOSED, PAGES, RIGHT, WRONG, Gate, as_feeds


def setting(cookie, page):
    return Page(page.body, page.status, page.headers | {"Set-Cookie": f"{cookie}; Path=/"})


def needing(cookie, page, otherwise):
    def answer(request):
        chosen = page if cookie in request.headers.get("Cookie", "") else otherwise
        return chosen(request) if callable(chosen) else chosen

    return answer


def with_session(gate, page):
    """A login starts a session, and the server does not look at the password of a request that has one."""
    return needing("session=1", page, gate.guard(setting("session=1", page)))


@pytest.fixture
def gate(crawler):
    crawler.source |= {"username": "feed", "password": RIGHT}
    return Gate("basic")


@pytest.mark.parametrize(
    ("first", "check"),
    [
        (setting("seen=1", redirect("/")), None),
        (setting("seen=1", redirect("/check", 301)), redirect("/")),
        (redirect("/check"), setting("seen=1", redirect("/"))),
    ],
)
def test_page_that_sets_a_cookie_and_redirects_to_itself_is_indexed(crawler, first, check):
    crawler.pages |= {"/": needing("seen=1", html("home", "/a"), first), "/check": check}
    crawler.pages["/a"] = needing("seen=1", html("a"), Page(status=403))

    assert (crawler.sync(), crawler.found(), crawler.notes) == ({"added": 2}, ["/", "/a"], "")
    assert (crawler.sync(), crawler.site.asked(200)) == ({"unchanged": 2}, ["/"])


def test_feed_that_sets_a_cookie_and_redirects_to_itself_is_read(crawler):
    as_feeds(crawler, ["/feed"])
    crawler.pages["/feed"] = needing("seen=1", rss("a"), setting("seen=1", redirect("/feed")))

    assert crawler.sync() == {"added": 1}


@pytest.mark.parametrize(("keep_cookies", "sent"), [(True, "seen=1"), (False, None)])
def test_cookie_goes_only_to_the_origin_that_set_it(crawler, keep_cookies, sent):
    with Site() as other:
        crawler.pages |= {"/": setting("seen=1; Domain=127.0.0.1", html("home", "/a"))}
        crawler.pages["/a"] = needing("seen=1", html("a"), setting("seen=1; Domain=127.0.0.1", redirect(other.url)))
        other.pages |= {"/": html("other", "/b"), "/b": needing("seen=1", html("b"), Page(status=403))}
        crawler.source |= {"seeds": [crawler.site.url, other.url], "keep_cookies": keep_cookies}

        crawler.sync()

    assert {headers["Cookie"] for _, headers, _ in other.log} == {None}
    assert [headers["Cookie"] for path, headers, _ in crawler.site.log if path == "/a"][-1] == sent


@pytest.mark.parametrize("link", ["/share?token=abc", "/sso/start", "/s/Xk3f9"])
def test_link_that_logs_its_visitor_in_makes_no_closed_page_public(crawler, link):
    del crawler.source["acl"]
    crawler.pages |= {"/": html("home", link), link: setting("session=1", html("welcome", "/payslip"))}
    crawler.pages["/payslip"] = needing("session=1", html("payslip"), Page(status=401))

    crawler.sync()

    assert (crawler.found("payslip"), crawler.site.asked(401)) == ([], ["/payslip"])


@pytest.mark.parametrize("refusal", [Page(status=403), redirect("/")])
def test_link_that_logs_in_the_session_of_the_front_page_makes_no_closed_page_public(crawler, refusal):
    del crawler.source["acl"]
    sessions, logged_in = count(), set()

    def log_in(request):
        logged_in.add(request.headers["Cookie"])
        return html("welcome", "/payslip")

    crawler.pages["/"] = lambda _: setting(f"session={next(sessions)}", html("home", "/s/Xk3f9"))
    crawler.pages["/s/Xk3f9"] = needing("session", log_in, refusal)
    crawler.pages["/payslip"] = lambda request: html("payslip") if request.headers["Cookie"] in logged_in else refusal

    crawler.sync()

    assert (crawler.found("welcome"), crawler.found("payslip")) == (["/s/Xk3f9"], [])


@pytest.mark.parametrize(("acl", "found"), [({}, []), ({"acl": "public"}, ["/s/payslip"])])
def test_session_of_a_seed_that_could_be_a_secret_link_needs_an_acl(crawler, acl, found):
    del crawler.source["acl"]
    crawler.source |= {"seeds": [f"{crawler.site.url}/s/Xk3f9"], **acl}
    crawler.pages["/s/Xk3f9"] = setting("session=1", html("welcome", "/s/payslip"))
    crawler.pages["/s/payslip"] = needing("session=1", html("payslip"), Page(status=403))

    crawler.sync()

    assert crawler.found("payslip") == found


def test_link_that_switches_the_language_changes_no_other_page(crawler):
    crawler.pages |= {"/": html("home", "/de"), "/de": setting("language=de", html("deutsch", "/leave"))}
    crawler.pages["/leave"] = needing("language=de", html("Urlaub"), html("holiday"))

    crawler.sync()

    assert crawler.found("holiday") == ["/leave"]


def test_page_that_a_cookie_opens_does_not_prove_a_wrong_password(crawler, gate):
    crawler.source["password"] = WRONG
    crawler.pages["/"] = needing("seen=1", html("home", *PAGES), setting("seen=1", redirect("/")))
    crawler.pages |= {path: gate.guard(html("page")) for path in PAGES}

    crawler.sync()

    assert (len(gate.failed_logins), "check username and password" in crawler.notes) == (3, True)


@pytest.mark.parametrize("has_sessions", [False, True])
def test_right_password_is_proven_on_a_site_with_cookies(crawler, gate, has_sessions):
    crawler.pages["/"] = setting("seen=1", html("home", *CLOSED, *PAGES))
    crawler.pages |= dict.fromkeys(CLOSED, gate.guard(None))
    page = (
        with_session(gate, html("page")) if has_sessions else needing("seen=1", gate.guard(html("page")), Page("", 403))
    )
    crawler.pages |= dict.fromkeys(PAGES, page)

    assert (crawler.sync(), crawler.report.status) == ({"added": 13}, "ok")


def test_session_does_not_hide_that_the_password_has_expired(crawler, gate):
    def expire(_):
        gate.password = "changed"
        return html("last", *PAGES)

    crawler.source["connections"] = 1
    crawler.pages |= {"/": with_session(gate, html("home", "/last")), "/last": expire}
    crawler.pages |= {path: gate.guard(html("page")) for path in PAGES}

    crawler.sync()

    assert len(gate.failed_logins) == 3


@pytest.mark.parametrize("refusal", [Page(status=400), Page(status=403), redirect("/")])
@pytest.mark.parametrize("fault", ["the seed is down", "the page is down", "the page is closed"])
def test_page_that_wants_a_cookie_is_hidden_and_kept_when_the_second_try_fails(crawler, refusal, fault):
    crawler.pages |= {"/": setting("seen=1", html("home", "/a", "/b")), "/a": needing("seen=1", html("a"), refusal)}
    crawler.pages["/b"] = html("b")
    assert crawler.sync() == {"added": 3}
    if fault == "the seed is down":
        crawler.pages["/"] = Page(status=500)
    else:
        crawler.pages["/a"] = needing("seen=1", Page(status=500 if fault == "the page is down" else 403), refusal)

    crawler.sync()

    assert (crawler.found(), crawler.found(everything=True)) == (["/", "/b"], ["/", "/a", "/b"])


def test_cookie_check_may_cover_robots_txt_and_come_after_the_seeds_redirect(crawler):
    crawler.pages["/robots.txt"] = needing("robot=1", Page(status=404), setting("robot=1", redirect("/robots.txt")))
    crawler.pages |= {"/": redirect("/en/", 301), "/en/": setting("seen=1", html("home", "/a"))}
    crawler.pages["/a"] = needing("seen=1", html("a"), Page(status=403))

    crawler.sync()

    assert crawler.found() == ["/a", "/en/"]


def test_cookie_for_a_single_request_does_not_prove_a_wrong_password(crawler, gate):
    tickets, unused = count(), set()

    def front_page(request):
        if request.headers["Cookie"] in unused:
            unused.remove(request.headers["Cookie"])
            return html("home", *PAGES)
        unused.add(cookie := f"ticket={next(tickets)}")
        return setting(cookie, redirect("/"))

    crawler.source["password"] = WRONG
    crawler.pages |= {"/": front_page, **{path: gate.guard(html("page")) for path in PAGES}}

    crawler.sync()

    assert len(gate.failed_logins) == 3


def test_outage_of_the_seed_keeps_the_pages_behind_a_redirect(crawler):
    crawler.pages |= {"/": html("home", "/about", "/docs"), "/about": html("about"), "/docs": redirect("/docs/v2/")}
    crawler.pages |= {"/docs/v2/": html("docs", "/docs/v2/a"), "/docs/v2/a": html("a")}
    crawler.sync()
    crawler.pages["/"] = Page(status=500)

    crawler.sync()
    crawler.sync()

    assert crawler.found(everything=True) == ["/", "/about", "/docs/v2/", "/docs/v2/a"]


@pytest.mark.parametrize(("visit", "status"), [(1, 403), (1, 200), (0, 200)])
def test_seed_that_withholds_its_cookie_once_costs_no_page(crawler, visit, status):
    paths, visits = [f"/p{number}" for number in range(5)], count()
    blip = html("home", *paths, status=status)
    home = setting("seen=1", html("home", *paths))
    crawler.pages |= {path: needing("seen=1", html(path), redirect("/cookies")) for path in paths}
    crawler.pages |= {"/": home, "/cookies": html("please allow cookies")}
    crawler.sync()
    crawler.pages["/"] = lambda request: blip if next(visits) == visit else home

    crawler.sync()

    assert set(crawler.found(everything=True)) >= set(paths)


def test_new_page_whose_second_try_fails_keeps_the_pages_that_it_may_link_to(crawler):
    crawler.pages |= {"/": setting("seen=1", html("home", "/list")), "/list": html("list", "/a"), "/a": html("a")}
    crawler.sync()
    crawler.pages["/"] = setting("seen=1", html("home", "/moved"))
    crawler.pages["/moved"] = needing("seen=1", Page(status=500), Page(status=403))

    crawler.sync()

    assert "/a" in crawler.found()


def test_redirect_is_followed_on_a_site_whose_first_seed_is_always_closed(crawler):
    crawler.source["seeds"] = [f"{crawler.site.url}/", f"{crawler.site.url}/docs/"]
    crawler.pages |= {"/": Page(status=403), "/docs/": html("docs", "/docs/latest")}
    crawler.pages |= {"/docs/latest": redirect("/docs/v2"), "/docs/v2": html("v2")}

    crawler.sync()

    assert crawler.found() == ["/docs/", "/docs/v2"]


def test_page_behind_a_redirect_that_wants_a_cookie_stays_while_the_seed_is_closed(crawler):
    crawler.pages |= {"/": setting("seen=1", html("home", "/go", "/b")), "/doc": html("doc"), "/b": html("b")}
    crawler.pages["/go"] = needing("seen=1", redirect("/doc"), Page(status=400))
    crawler.sync()
    crawler.pages["/"] = Page(status=403)

    crawler.sync()

    assert "/doc" in crawler.found(everything=True)


def site_that_needs_the_seeds_cookie(crawler, refusal):
    """Returns the front page without that cookie."""
    home = html("home", "/a", "/go", "/b")
    crawler.pages |= {"/": setting("seen=1", home), "/b": html("b"), "/cookies": html("please allow cookies")}
    crawler.pages |= {"/a": needing("seen=1", html("a", "/below"), refusal), "/below": html("below")}
    crawler.pages |= {"/go": needing("seen=1", redirect("/doc"), refusal), "/doc": html("doc")}
    assert crawler.sync() == {"added": 5}
    return home


def redirect_with_ticket(pattern):
    tickets = count()
    return lambda _: redirect(pattern.format(next(tickets)))


@pytest.mark.parametrize("other_cookie", [None, "balancer=1"])
@pytest.mark.parametrize(
    "refusal",
    [redirect("/cookies"), redirect("/"), Page(status=400), *map(redirect_with_ticket, ["/cookies?n={}", "/no/{}"])],
)
def test_page_is_hidden_and_kept_through_runs_in_which_the_seed_gives_no_cookie(crawler, refusal, other_cookie):
    home = site_that_needs_the_seeds_cookie(crawler, refusal)
    crawler.pages["/"] = setting(other_cookie, home) if other_cookie else home

    crawler.sync()
    crawler.sync()

    assert (crawler.found(), crawler.report.status) == (["/", "/b", "/below", "/doc"], "partial")
    assert "/a" in crawler.found(everything=True)

    crawler.pages["/"] = setting("seen=1", home)
    crawler.sync()
    assert (crawler.found(), crawler.report.status) == (["/", "/a", "/b", "/below", "/doc"], "ok")


@pytest.mark.parametrize("onward", ["/a", "/check"])
def test_page_is_hidden_and_kept_while_its_own_check_gives_no_cookie(crawler, onward):
    crawler.pages |= {"/": html("home", "/a", "/b"), "/b": html("b"), "/check": redirect("/a")}
    crawler.pages["/a"] = needing("seen=1", html("a"), setting("seen=1", redirect(onward)))
    crawler.sync()
    crawler.pages["/a"] = needing("seen=1", html("a"), redirect(onward))

    crawler.sync()

    assert (crawler.found(), crawler.found(everything=True)) == (["/", "/b"], ["/", "/a", "/b"])


@pytest.mark.parametrize(
    ("gives_cookie", "answer"),
    [(True, redirect("/")), (False, redirect("/b")), (False, redirect("/b", 301)), (False, Page(status=404))],
)
def test_page_that_needed_a_cookie_is_deleted_when_it_really_goes(crawler, gives_cookie, answer):
    home = site_that_needs_the_seeds_cookie(crawler, redirect("/"))
    crawler.pages["/a"] = answer
    if not gives_cookie:
        crawler.pages["/"] = home

    crawler.sync()

    assert "/a" not in crawler.found(everything=True)


def test_page_counts_as_moved_after_two_weeks_on_end_without_its_cookie(crawler, monkeypatch):
    home = site_that_needs_the_seeds_cookie(crawler, redirect("/"))

    def is_kept_on(day, front_page):
        monkeypatch.setattr("indexfeed.sources.web.visitor.time", lambda: day * 86_400.0)
        crawler.pages["/"] = front_page
        crawler.sync()
        return "/a" in crawler.found(everything=True)

    days = {1: home, 2: setting("seen=1", home), 100: home, 113: home, 115: home}
    assert [is_kept_on(*one) for one in days.items()] == [True, True, True, True, False]
    assert crawler.report.status == "ok"


@pytest.mark.parametrize("gate", [html("<form><input type=password></form>"), Page(status=401), Page(status=403)])
def test_a_site_whose_cookie_check_becomes_a_login_is_hidden(crawler, gate):
    crawler.pages["/"] = needing("seen=1", html("home", "/a"), redirect("/gate"))
    crawler.pages |= {"/a": needing("seen=1", html("a"), redirect("/gate")), "/gate": setting("seen=1", redirect("/"))}
    crawler.sync()
    crawler.pages["/gate"] = gate

    crawler.sync()

    assert (crawler.found(), crawler.found(everything=True)) == ([], ["/", "/a"])


def test_a_refusal_counts_although_the_request_after_it_fails(crawler):
    home = site_that_needs_the_seeds_cookie(crawler, redirect("/cookies"))
    answers = iter([Page(status=403)])
    crawler.pages |= {"/": home, "/a": lambda _: next(answers, Page(status=503))}

    crawler.sync()

    assert "/a" not in crawler.found()
