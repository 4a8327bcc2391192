import shutil
import subprocess
import sys
from pathlib import Path

from tests.shop import Shop

EXAMPLE = Path(__file__).parent.parent / "examples/tickets"


def test_tickets_comments_and_attachments_are_found_by_their_projects_groups(tmp_path):
    shutil.copy(EXAMPLE / "indexfeed.toml", tmp_path)
    subprocess.run([sys.executable, EXAMPLE / "build.py"], cwd=tmp_path, check=True)
    desk = Shop(tmp_path)
    desk.job = None

    assert desk.json("sync")["status"] == "ok"
    assert desk.ids("--as", "technician", query="roller") == ["1"]
    assert desk.ids("--as", "technician", query="sensor") == ["1!/attachments/1!/printer.log"]
    assert [desk.ids("--as", user, query="stocktaking") for user in ("technician", "accountant", "clerk")] == [
        [],
        ["3!/attachments/2"],
        ["3!/attachments/2"],
    ]
    assert desk.hit("3")["url"] == "https://helpdesk.example/tickets/3"
