"""What the console's tests do in a browser."""

from playwright.sync_api import expect

from tests.service.served import TOKEN

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
QUIET += ["--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
TRAP = "<img src=x onerror=alert(1)></textarea><script>alert(1)</script>\"'><i class=trap>"
PHONE = {"width": 375, "height": 740}

expect.set_options(timeout=60_000)


def log_in(page, service, path="/"):
    page.goto(service.url + path)
    expect(page.get_by_label("Operator's token")).to_be_focused()  # autofocus may come after the page has loaded
    page.keyboard.type(TOKEN)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def fits_its_window(page):
    """Whether the page as a whole needs no sideways scrolling."""
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
