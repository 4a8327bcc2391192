"""The job that the tests of backups share, and ways to look at its state."""

import shutil

from indexfeed.sources.push.inbox import Inbox, Item
from indexfeed.sources.push.pushed import PushedDocument

READERS = {"ann": ["1", "memo"], "bob": ["2", "plan"], "dee": ["2", "3"], "cy": ["2"]}


def stocked(shop):
    shop.stock().sql(
        "CREATE TABLE member AS SELECT 'bakers' AS group_name, 'dee' AS member UNION SELECT 'bakers', 'cy'"
    )
    shop.job |= {"name": "bakery", "directories": {"staff": {"type": "sql", "url": shop.url}}}
    shop.job["directories"]["staff"]["query"] = "SELECT * FROM member"
    shop.job["sources"]["notes"] = {"type": "push"}
    push(shop, memo="ann", plan="bob")
    shop.json("sync")
    return shop


def state(shop):
    return shop.folder / ".indexfeed"


def inbox(shop):
    return Inbox(state(shop), "notes")


def push(shop, **readers):
    """Each id for its one reader, or for None a delete."""
    documents = {id: PushedDocument(id=id, title=id, acl={"allow": [f"user:{user}"]}) for id, user in readers.items()}
    inbox(shop).put([documents[id].item(False) if user else Item(id) for id, user in readers.items()])


def readable(shop):
    return {user: shop.ids("--as", user) for user in READERS}


def lose_state(shop):
    shutil.rmtree(state(shop))


def written(report):
    return [report[count] for count in ("added", "updated", "acl_updated", "deleted", "held")]


def narrow(shop):
    """Takes something from every reader, in each way that there is, and adds a little. Returns what they may read."""
    shop.sql("UPDATE article SET owner = 'zoe' WHERE id = 1; DELETE FROM member WHERE member = 'cy'")
    shop.sql("DELETE FROM article WHERE id = 3; INSERT INTO article (id, headline, owner) VALUES (4, 'Scone', 'ann')")
    push(shop, memo=None, plan="dee", list="cy")
    shop.json("sync")
    return {"ann": ["4"], "bob": ["2"], "dee": ["2", "plan"], "cy": ["list"]}
