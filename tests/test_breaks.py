"""`make breaks` takes too long for every change, so this only keeps its table true to the code."""

import pytest

from proof import breaks

RULES = {f"guarantee-{number}" for number in range(1, 11)} | {f"trap-{number}" for number in range(1, 14)}


@pytest.mark.parametrize("one", breaks.load(), ids=lambda one: one.name)
def test_break_still_fits_the_code_and_names_a_test(one):
    file, _, test = one.test.partition("::")

    compile(breaks.broken_text(one, breaks.ROOT), one.file, "exec")

    assert f"def {test}(" in (breaks.ROOT / "tests" / file).read_text(encoding="utf-8")


def test_every_guarantee_and_trap_has_a_break():
    assert {one.name.partition("/")[0] for one in breaks.load()} == RULES
