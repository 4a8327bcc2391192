"""The console in real Chromium."""

from playwright.sync_api import expect

from tests.service.browsing import TRAP, click, log_in


def test_operator_adds_a_source_runs_it_searches_as_two_users_and_approves_deletes(either_shop, serve, page):
    shop = either_shop
    shop.bulk(60).sql("ALTER TABLE article ADD owner; UPDATE article SET owner = iif(id <= 40, 'ann', 'bob')")
    del shop.job["sources"]
    shop.job["name"] = "shop"
    service = serve(shop)
    log_in(page, service)

    click(page, "Add a source", "link")
    page.get_by_role("link", name="Database").click()
    for label, value in {"name": "pages", "query": "SELECT * FROM articel", "id": "id", "allow_users": "owner"}.items():
        page.get_by_role("textbox", name=label, exact=True).fill(value)
    page.get_by_role("textbox", name="url", exact=True).fill("sqlite:///shop.db")
    click(page, "Test connection")
    expect(page.locator("#outcome")).to_contain_text("no such table: articel")
    page.get_by_label("query", exact=True).first.fill("SELECT * FROM article")
    click(page, "Test connection")
    expect(page.locator("#outcome")).to_contain_text("Words about number 1")
    assert "pages" not in shop.path.read_text()
    click(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved")

    click(page, "Overview", "link")
    click(page, "Run pages")
    expect(page.get_by_role("heading", level=1)).to_have_text("Run 1 OK")  # without a reload
    expect(page.get_by_role("row", name="pages")).to_contain_text("60")

    for user, total in (("ann", 40), ("bob", 20)):
        page.locator("h1").click()
        page.keyboard.press("/")
        page.get_by_label("Query").fill("words")
        page.get_by_label("As user").fill(user)
        page.keyboard.press("Enter")
        expect(page.locator("#total")).to_have_text(f"{total} hits that {user} may read")
    expect(page.locator("mark").first).to_have_text("Words")
    page.locator(".hits h2 a").first.click()
    expect(page.locator("#verdict")).to_contain_text("bob can see it")
    page.get_by_label("User", exact=True).fill("ann")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("ann cannot see it")

    shop.sql("DELETE FROM article WHERE id > 10")
    click(page, "Plan", "link")
    click(page, "Make a plan")
    expect(page.locator("#plan")).to_contain_text("50 deletes are held")
    click(page, "Run it now")
    click(page, "Review held deletes", "link")
    click(page, "Review pages", "link")
    expect(page.get_by_role("row", name="Article 11")).to_contain_text("Hidden")
    assert len(service.ids()) == 60
    click(page, "Approve 50 deletes")
    expect(page.get_by_role("heading", level=1)).to_have_text("Run 3 OK")
    assert len(service.ids()) == 10


def test_run_is_watched_paused_resumed_and_stopped(slow_shop, serve, page):
    service = serve(slow_shop)
    log_in(page, service, "/runs")
    click(page, "Start")
    expect(page.locator(".progress")).to_contain_text("added")
    click(page, "Overview", "link")
    expect(page.get_by_role("row", name="articles")).to_contain_text("listed")
    click(page, "Running", "link")

    for button, status in (("Pause", "Paused"), ("Resume", "Running"), ("Stop", "Stopped")):
        click(page, button)
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Run 1 {status}")
        if status == "Paused":
            expect(page.locator("#run")).to_contain_text("only apply deletes and losses of access")

    click(page, "Overview", "link")
    expect(page.locator(".chart rect.stopped")).to_have_count(1)
    service.kill()
    expect(page.locator("#offline")).to_be_visible()


def test_tokens_and_the_theme_are_changed_in_the_browser(shop, serve, page):
    service = serve(shop.stock())
    log_in(page, service)
    click(page, "Tokens", "link")
    page.get_by_label("Name").fill("intranet")
    click(page, "Make a token")
    token = page.locator("#token").inner_text()
    assert service.ids("", token=token) == []
    page.on("dialog", lambda dialog: dialog.accept())
    click(page, "Revoke intranet")
    expect(page.get_by_role("status")).to_contain_text("no longer works")
    assert token not in page.content() and service.get("search", token=token, status=401)

    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    click(page, "Light or dark")
    page.reload()
    assert page.evaluate(colour) != light


def test_indexed_text_names_and_links_stay_inert(shop, serve, browser):
    quoted, name = TRAP.replace("'", "''"), TRAP.replace('"', '""')
    shop.sql(
        f'CREATE TABLE article (id, title, content, author, "{name}", readers);'
        f"INSERT INTO article VALUES ('{quoted}', '{quoted}', 'bait {quoted}', '{quoted}', '{quoted}', '{quoted}'),"
        "('2', 'bait', 'x', 'other', 'y', 'ann'), ('bad', 'x', 'x', 'x', 'x', 'ann')"
    )
    (shop.folder / "rules.py").write_text(
        f"def rule(doc):\n    assert doc.id != 'bad', {TRAP!r}\n"
        "    doc.fields['url'] = 'javascript:alert(1)'\n    return doc"
    )
    shop.source |= {"acl": {"allow_users": "readers"}, "query": f"SELECT * FROM article /* {TRAP} */"}
    shop.job["plugins"] = [{"call": "rules.py:rule", "fenced": False}]
    shop.json("sync", status=3)
    service = serve(shop)
    # Without the policy, so that only the escaping stands between the text and the browser.
    with browser.new_context(bypass_csp=True) as context:
        page, alerts = context.new_page(), []
        page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))

        def is_inert():
            expect(page.locator("main")).to_contain_text("onerror=alert(1)")
            links = page.eval_on_selector_all("[href]", "all => all.map(one => one.getAttribute('href'))")
            return not page.locator(".trap, main img, main script").count() and {one[0] for one in links} <= set("/#")

        log_in(page, service, "/search?q=bait")
        assert is_inert() and page.get_by_text("javascript:alert(1)").count() == 2
        page.get_by_label("Count by a field").fill(TRAP)
        page.get_by_label("As user").fill(TRAP)
        click(page, "Search")
        expect(page.locator("#total")).to_contain_text("1 hit that")
        assert is_inert()
        page.locator(".hits h2 a").click()
        expect(page.locator("#verdict")).to_contain_text("can see it")
        assert is_inert()
        for path in ("/failures", "/settings/text", "/settings/form?place=sources.articles"):
            page.goto(service.url + path)
            assert is_inert()
        click(page, "Test connection")
        expect(page.locator(".sample").first).to_be_visible()
        assert is_inert()
        shop.sql("DELETE FROM article")
        service.sync()
        page.goto(f"{service.url}/held/articles")
        assert is_inert()

    assert alerts == []
