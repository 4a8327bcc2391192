"""Times whole processes, checks what they did, and compares two sides of a benchmark."""

import json
import os
import re
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

COUNTS = ("added", "updated", "acl_updated", "unchanged", "deleted", "held", "skipped", "failed")
MEMORY_GOAL_MB = 600


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: bytes
    own_megabytes: float
    """The peak without mapped files, which the system can reclaim. 0 off Linux."""
    server_seconds: float = 0
    """The CPU time that a server spent meanwhile, where a benchmark watches one."""


def measure_program(*command):
    """One process, from its start to its exit."""
    os.sync()
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process, ThreadPoolExecutor(1) as pool:
        watching = pool.submit(_watch_memory, process.pid)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command} ended with status {process.returncode}\n{output[-2000:].decode(errors='replace')}")
    largest = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)  # exact, but of one process
    together, own = watching.result()
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, max(largest, together), output, own)


def _watch_memory(pid):
    """The peaks of a process and its descendants together, with mapped files and without."""
    whole = own = 0
    while (now := _resident(pid))[0]:
        whole, own = max(whole, now[0]), max(own, now[1])
        time.sleep(0.1)
    return whole, own


def _resident(pid):
    """In megabytes, with mapped files and without. A library that several processes share counts for each."""
    sizes = [(0, 0)]
    with suppress(OSError):
        if found := re.search(r"VmRSS:\s*(\d+).*RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.DOTALL):
            sizes.append([int(kilobytes) / 2**10 for kilobytes in found.groups()])
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            sizes += map(_resident, listing.read_text().split())
    return [sum(column) for column in zip(*sizes, strict=True)]


def cpu_seconds_so_far(pid):
    """Of a running process. 0 off Linux."""
    with suppress(OSError):
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return 0


def measure(module, *arguments):
    return measure_program(sys.executable, "-m", module, *arguments)


def install_peer(folder, requirement):
    """Returns the folder of its programs. It has an environment of its own, so that its libraries stay out of ours."""
    venv.create(folder, with_pip=True)
    done = subprocess.run(
        [folder / "bin/pip", "install", "-q", requirement], capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"{requirement} could not be installed:\n{done.stderr[-2000:]}")
    return folder / "bin"


def require(condition, fault):
    if not condition:
        sys.exit(f"the result is wrong: {fault}")


def sync(job, **expected):
    """Measures `indexfeed sync`, which must report the `expected` counts, and zero for all others."""
    result = measure("indexfeed", "sync", "--json", "-c", job)
    report = json.loads(result.output)
    counts = {name: report[name] for name in COUNTS if report[name]}
    require(counts == expected, f"the sync reported {counts}, not {expected}")
    return result


def hits(job, query):
    """How many documents the operator finds."""
    command = [sys.executable, "-m", "indexfeed", "search", query, "--json", "-c", job]
    return json.loads(subprocess.check_output(command))["total"]


def compare(sides, rounds):
    """Runs the two named functions in turn, and returns the first one's time over the second's for each round."""
    results = {name: [] for name in sides}
    for number in range(1, rounds + 1):
        for name in sides if number % 2 else reversed(sides):  # neither side always inherits the other's caches
            results[name].append(sides[name]())
        print(f"round {number}:", ", ".join(f"{name} {r[-1].seconds:.2f} s" for name, r in results.items()), flush=True)
    print("medians:", ", ".join(f"{name} {median(one.seconds for one in r):.2f} s" for name, r in results.items()))
    return [first.seconds / second.seconds for first, second in zip(*results.values(), strict=True)]


def tabulate(results):
    """Prints each side's measurements, which are by its name."""
    print(f"\n{'':24}{'seconds':>9}{'CPU':>7}{'peak MB':>9}   (medians; the highest peak)")
    for name, measurements in results.items():
        seconds, cpu, megabytes, *_ = zip(*measurements, strict=True)
        print(f"{name:24}{median(seconds):9.1f}{median(cpu):7.1f}{max(megabytes):9.0f}")


def ratios(results, first, second, of="seconds"):
    return [getattr(a, of) / getattr(b, of) for a, b in zip(results[first], results[second], strict=True)]


def judge(claim, ratios, *, at_least=0, at_most=float("inf")):
    """Prints `claim` with the median ratio in it, and returns whether that meets the goal."""
    met = at_least <= median(ratios) <= at_most
    goal = f"at least {at_least}" if at_least else f"at most {at_most}"
    print(
        f"{claim.format(f'{median(ratios):.2f} x')} (rounds: {', '.join(f'{ratio:.2f}' for ratio in ratios)});"
        f" the goal of {goal} x is {'met' if met else 'MISSED'}"
    )
    return met


def conclude(claim, ratios, **goal):
    sys.exit(0 if judge(claim, ratios, **goal) else 1)
