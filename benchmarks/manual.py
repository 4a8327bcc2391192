"""Asks questions about a manual of 261 pages, and counts how often `retrieve` has a right page among its first five.

python -m benchmarks.manual PDF

The PDF is debian-reference.en.pdf of Debian's package debian-reference-en. The questions are model-labelled.
"""

import argparse
import re
import shutil
import tempfile
import tomllib
from pathlib import Path
from statistics import mean

import pypdfium2
import tomlkit

from benchmarks.measuring import require
from indexfeed import Job

SOURCE = {"type": "files", "path": "manuals", "acl": "public"}


def right_pages(pdf):
    """For each question, the pages that answer it. Those that only list the contents do not."""
    texts = [" ".join(page.get_textpage().get_text_bounded().split()) for page in pypdfium2.PdfDocument(pdf)]
    pages = {number: text for number, text in enumerate(texts, 1) if ". . . . ." not in text}
    patterns = tomllib.loads(Path(__file__).with_name("manual_questions.toml").read_text())
    found = {
        question: {n for n, text in pages.items() if re.search(pattern, text)} for question, pattern in patterns.items()
    }
    require(all(found.values()), f"no page answers {[question for question in found if not found[question]]}")
    return found


def ranks(job, answers):
    """Of each question's first right passage among five, or None."""
    for question, right in answers.items():
        pages = [passage.page for passage in job.retrieve(question, limit=5).passages]
        yield next((rank for rank, page in enumerate(pages, 1) if page in right), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pdf", type=Path)
    pdf = parser.parse_args().pdf
    answers = right_pages(pdf)
    with tempfile.TemporaryDirectory(prefix="indexfeed-bench-") as folder:
        Path(folder, "manuals").mkdir()
        shutil.copy(pdf, Path(folder, "manuals"))
        path = Path(folder, "indexfeed.toml")
        for name, more in (("words", {}), ("words and meaning", {"embedding": {}})):
            path.write_text(tomlkit.dumps({"sources": {"manuals": SOURCE}} | more))
            job = Job.load(path)
            report = job.sync()
            require(report.status == "ok", report.first_error() or report.vectors)
            found = list(ranks(job, answers))
            reciprocal = mean(1 / rank if rank else 0 for rank in found)
            print(
                f"by {name}: a right page is among the first five for {len(found) - found.count(None)} of {len(found)}"
                f" questions, and first for {found.count(1)}; the mean reciprocal rank is {reciprocal:.2f}"
            )


if __name__ == "__main__":
    main()
