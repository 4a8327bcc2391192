"""Runs the relevant tests on servers and systems that `make test` does not use.

    python -m proof.compat [solr9] [python] [windows]

All need micromamba. `windows` also needs Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOLR = "9.10.1"
NEWEST_PYTHON = "3.15"
WINDOWS_PYTHONS = ("3.11", "3.14")
"""The oldest that is supported, and the newest on conda-forge. `stat` gives other values from 3.12 on."""

PORTABLE_TESTS = [
    "tests/test_any_system.py",
    "tests/targets/test_local.py",
    "tests/answers/test_nearest.py",
    "tests/sources/sql/test_rows.py",
    "tests/sources/sql/test_modes.py",
    "tests/sources/sql/test_shapes.py",
    "tests/sync/test_guarantees.py",
]
# Rust's standard library wants this function, which Wine 8 lacks.
RANDOM_BYTES_DLL = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
"""


def run(*command, text=None, **variables):
    """Raises if it fails. Its output goes through a pipe, since Wine cannot give Python every kind of file."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as one:
        one.stdin.write((text or "").encode())
        one.stdin.close()
        while output := one.stdout.read1():
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    if one.returncode:
        raise subprocess.CalledProcessError(one.returncode, command)


def create_python(prefix, version, *options):
    channel = ["--override-channels", "-c", "conda-forge"]
    run("micromamba", "create", "-q", "-y", "-p", prefix, *channel, *options, f"python={version}")


def solr9(_):
    run("tests/servers/install.sh", "apache-solr", SOLR, "openjdk=25")
    tests = ["tests/targets/test_solr.py", "tests/targets/engines", "tests/answers", "-k", "solr"]
    variables = {"INDEXFEED_TEST_SOLR_VERSION": SOLR, "INDEXFEED_TEST_SOLR_CLOUD": "1"}
    run(sys.executable, "-m", "pytest", "-q", "-rfE", *tests, INDEXFEED_REQUIRE_SERVERS="1", **variables)


def python(folder):
    """`make quick` and the portable tests, with the newest libraries, as `pip install` gives them to a user."""
    create_python(folder / "python", NEWEST_PYTHON)
    interpreter = folder / "python/bin/python"
    run(interpreter, "--version")
    run(interpreter, "-m", "venv", folder / "venv")
    tools = ["pytest", "pytest-xdist", "hypothesis", "sqlglot", "import-linter"]
    run(folder / "venv/bin/pip", "install", "-q", "-e", ".[postgres,mysql,ldap,smb,ntlm,aws]", *tools)
    run("make", "quick", "--assume-old=.venv/development", f"BIN={folder}/venv/bin")


def windows(folder):
    wine = {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
    run("wine", "winecfg", "-v", "win10", **wine)
    run(sys.executable, "-m", "venv", folder / "tools")
    run(folder / "tools/bin/pip", "install", "-q", "uv")  # unlike pip, it chooses the dependencies of another system
    for version in WINDOWS_PYTHONS:
        prefix = folder / version
        create_python(prefix, version, "--platform", "win-64")
        where = ["--target", prefix / "Lib/site-packages", "--python-platform", "windows", "--python-version", version]
        wanted = ["-c", "requirements.txt", ".[postgres,smb]", "pytest", "pytest-xdist", "hypothesis"]
        run(folder / "tools/bin/uv", "pip", "install", "-q", "--system-certs", *where, *wanted)
        library = prefix / "bcryptprimitives.dll"
        run("x86_64-w64-mingw32-gcc", "-shared", "-o", library, "-xc", "-", "-ladvapi32", text=RANDOM_BYTES_DLL)
        (prefix / "DLLs/_wmi.pyd").unlink(missing_ok=True)  # it crashes Wine 8, and Python does without
        run("wine", prefix / "python.exe", "--version", **wine)
        tests = ["-m", "pytest", "-q", "-rfE", "-p", "no:cacheprovider", *PORTABLE_TESTS]
        run("wine", prefix / "python.exe", *tests, INDEXFEED_SKIP_SERVERS="1", LC_ALL="C.UTF-8", **wine)
    run("wineserver", "--wait", **wine)


CHECKS = {
    "solr9": (solr9, ["micromamba"]),
    "python": (python, ["micromamba", "make"]),
    "windows": (windows, ["micromamba", "wine", "x86_64-w64-mingw32-gcc"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names or list(CHECKS)
    if unknown := set(names) - set(CHECKS):
        parser.error(f"there is no check {min(unknown)}; choose from {', '.join(CHECKS)}")
    if missing := {program for name in names for program in CHECKS[name][1] if not shutil.which(program)}:
        sys.exit(f"install these first: {', '.join(sorted(missing))}")
    failed = []
    for name in names:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="indexfeed-compat-", ignore_cleanup_errors=True) as folder:
            Path(folder).chmod(0o755)  # some tests run Python as another user
            try:
                CHECKS[name][0](Path(folder))
            except subprocess.CalledProcessError:
                failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
