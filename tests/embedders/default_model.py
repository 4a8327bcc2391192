"""Puts the real default model in the hub's cache, for the tests that need it."""

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec

from indexfeed.embedders.onnx import DEFAULT_MODEL
from tests.conftest import need

_ENVIRONMENT = dict(os.environ)
"""As it is while tests are collected. Once they run, it trusts no real certificate authority."""
_DOWNLOAD = f"from indexfeed.embedders.hub import HubModel; HubModel({DEFAULT_MODEL!r}, None, None).download(False)"


def need_default_model():
    need(find_spec("onnxruntime"), "the embedding extra")
    failure = _download()
    need(not failure, f"the model {DEFAULT_MODEL} ({failure})")


@cache
def _download():
    """Returns what went wrong, if anything."""
    from indexfeed.embedders.hub import HubModel

    if HubModel(DEFAULT_MODEL, None, None).cached():
        return None
    done = subprocess.run([sys.executable, "-c", _DOWNLOAD], env=_ENVIRONMENT, stderr=subprocess.PIPE, text=True)
    return f"status {done.returncode}: {done.stderr[-300:]}" if done.returncode else None
