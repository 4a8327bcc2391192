from indexfeed.job.job_file import JobFile
from indexfeed.job.parts import open_parts
from tests.world.source import WorldSource


def test_each_part_has_a_durable_store_of_its_own_that_a_plan_does_not_change(world, monkeypatch):
    def count_runs(source):
        source.context.remember("runs", (source.context.recall("runs") or "") + "x")
        return []

    monkeypatch.setattr(WorldSource, "partitions", count_runs)
    world.job["sources"]["other"] = {"type": "world"}

    world.sync()
    world.sync("s")
    assert world.load().plan().status == "ok"

    with open_parts(JobFile(world.folder / "indexfeed.toml")) as parts:
        assert [parts.source(name).context.recall("runs") for name in ("s", "other")] == ["xx", "x"]
