from contextlib import ExitStack

import pytest
import tomlkit

from indexfeed.job.components import open_components
from indexfeed.job.file.job_file import JobFile


@pytest.fixture
def build(tmp_path):
    """A function that builds the embedder of a job in `tmp_path` with the given settings."""
    with ExitStack() as stack:

        def build(**settings):
            job = {"embedding": settings, "sources": {"docs": {"type": "files", "path": "docs", "acl": "public"}}}
            (tmp_path / "indexfeed.toml").write_text(tomlkit.dumps(job))
            return stack.enter_context(open_components(JobFile(tmp_path / "indexfeed.toml"))).embedder

        yield build
