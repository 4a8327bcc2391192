"""A real H2 database in a file, read through its JDBC driver."""

import shutil
from importlib.util import find_spec
from pathlib import Path

JAR = Path("/usr/share/java/h2.jar")


def find_h2():
    return JAR.is_file() and shutil.which("java") and find_spec("jpype")


class H2:
    """`options` follow the URL, as in ";MODE=Oracle". `settings` are those of a source that reads the database."""

    def __init__(self, folder, name="shop", options=""):
        self.url = f"jdbc:h2:{Path(folder) / name}{options}"
        self.settings = {"url": self.url, "jars": [str(JAR)], "username": "sa", "password": "h2-pass-word"}
        self.sql("SELECT 1")

    def sql(self, script):
        """Run and commit statements. Not during a sync, which has the file open for reading only."""
        from indexfeed.clients.sql.drivers.jvm import java, load_driver

        url = f"{self.url};MAX_COMPACT_TIME=0"
        driver = load_driver((str(JAR),), None, url)
        properties = java("java.util.Properties")()
        properties.setProperty("user", self.settings["username"])
        properties.setProperty("password", self.settings["password"])
        with driver.connect(url, properties) as connection:
            connection.createStatement().execute(script)
