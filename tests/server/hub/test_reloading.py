import json
import os

import pytest

from rowlift.server.hub import project
from tests.server.hub.support import STREAM, numbered, webhook
from tests.server.hub.test_isolation import HANGS
from tests.support import row_step


def tagging(tag):
    return row_step("transformer", f"return {{'tag': {tag!r}}}")


def tag_now(site, **where):
    site.send({"tag": 0}, **where)
    site.settle()
    return site.stored()[-1]["tag"]


def test_a_broken_file_leaves_the_last_good_version_running(site):
    site.pipeline("p", tagging("first"), STREAM)
    site.start()
    top_level = {"transformer": {"code": "import absent\ndef transform(row): return row"}}
    for cause, steps in {
        'unknown key "stepz"': [{"stepz": 1}],
        "the secret HUB_UNSET is not set": [webhook("$HUB_UNSET")],
        'there is no module "absent"': [top_level, STREAM],
        "has no destination": [tagging("lost")],
    }.items():
        site.pipeline("p", *steps)
        site.wait_for(lambda cause=cause: cause in (site.status("p").error or ""))
        assert site.status("p").running
        assert (site.hub.status().healthy, tag_now(site)) == (False, "first")

    site.reloaded("p", lambda: site.pipeline("p", tagging("second"), STREAM))
    assert (site.hub.status().healthy, tag_now(site)) == (True, "second")


def test_modules_plugins_and_schemas_are_followed(site):
    def module(tag):
        site.write("pipelines/tags.py", "from parts import TAG\ndef tag(row): return {'tag': TAG}")
        site.write("pipelines/parts.py", f"TAG = {tag!r}")

    def plugin(folder, version, suffix):
        site.write(
            f"plugins/{folder}/transform.py",
            f"def transform(value, row): return value + {suffix!r}",
        )
        site.write(f"plugins/{folder}/spec.yml", f"key: more\nversion: {version}")

    module("1")
    plugin("one", "1.0.0", "1")
    site.write("pipelines/shape.yaml", "fields: {tag: string}")
    steps = {"transformer": {"function": "tags:tag"}}, {"fields": {"tag": {"type": "more"}}}
    site.pipeline("p", *steps, {"schema": "shape.yaml"}, STREAM)
    assert tag_now(site) == "11"
    assert [it.name for it in site.hub.status().pipelines] == ["p"]

    for change, tag in [
        (lambda: site.write("pipelines/parts.py", "TAG = '2'"), "21"),
        (lambda: plugin("one", "1.0.0", "2"), "22"),
        (lambda: plugin("two", "1.1.0", "3"), "23"),
        (lambda: site.write("pipelines/shape.yaml", "fields: {tag: int}"), 23),
    ]:
        change()
        site.wait_for(lambda tag=tag: tag_now(site) == tag)

    site.write("pipelines/parts.py", "TAG = ")
    site.wait_for(lambda: site.status("p").error)
    assert tag_now(site) == 23
    module("4")
    site.wait_for(lambda: tag_now(site) == 43)


def test_a_config_map_swap_reloads_and_other_files_are_ignored(site):
    folder = site.folder.path / "pipelines"

    def publish(stamp):
        site.write(f"pipelines/..{stamp}/p.yaml", json.dumps({"steps": [tagging(stamp), STREAM]}))
        os.symlink(f"..{stamp}", folder / "..data_tmp")
        os.rename(folder / "..data_tmp", folder / "..data")

    publish("old")
    os.symlink("..data/p.yaml", folder / "p.yaml")
    os.symlink("someone@host.1", folder / ".#p.yaml")
    for name in ".p.yaml.swp", "p.yaml~", "#p.yaml#", "p.yaml.tmp", "p.test.yaml", "4913":
        site.write(f"pipelines/{name}", "{ not yaml")
    assert tag_now(site) == "old"
    site.reloaded("p", lambda: publish("new"))
    assert tag_now(site) == "new"
    assert [(it.file, it.error) for it in site.hub.status().pipelines] == [
        ("pipelines/p.yaml", None)
    ]


@pytest.mark.parametrize("has_run", [True, False])
def test_a_pipeline_that_is_broken_at_the_start_keeps_its_messages(site, has_run):
    site.pipeline("other", tagging("other"), STREAM)
    if has_run:
        site.pipeline("p", STREAM, path="/p", name="named")
        site.start()
        site.stop()
        site.write("pipelines/p.yaml", "{ not yaml")
    else:
        site.pipeline("p", {"stepz": 1}, path="/p", name="named")
    site.send(*numbered(3), path="/p")
    site.send({"n": 99}, path="/elsewhere")
    site.start()
    held = site.status("named")
    assert (held.running, held.backlog, bool(held.error)) == (False, 3, True)

    site.pipeline("p", STREAM, path="/p", name="named")
    site.settle()
    assert ([it for it in site.stored() if "n" in it], site.rejects()) == (numbered(3), [])


@pytest.mark.parametrize("while_running", [True, False])
def test_the_inbox_of_a_deleted_pipeline_becomes_rejects(site, while_running, monkeypatch):
    monkeypatch.setattr(project, "_DRAIN_SECONDS", 0.1)
    monkeypatch.setattr(project, "_GRACE_SECONDS", 0.1)
    site.pipeline("p", HANGS if while_running else {"transformer": {"type": "nope"}}, STREAM)
    site.send(*[it | {"until": "never"} for it in numbered(3)])
    if not while_running:
        site.stop()
    site.remove("p")
    site.settle()
    assert [it.errors[0].code for it in site.rejects()] == ["pipeline_gone"] * 3
    assert (site.hub.status().pipelines, site.hub.replay()) == ([], 0)

    site.reloaded("p", lambda: site.pipeline("elsewhere", STREAM, name="p"))
    assert site.hub.replay() == 3
    site.settle()
    assert [it["n"] for it in site.stored()] == [0, 1, 2]


def test_a_file_that_is_renamed_keeps_its_inbox_if_it_keeps_its_name(site):
    site.pipeline("old", HANGS, STREAM, name="p")
    site.send({"n": 0, "until": str(site.folder.path / "release")})
    folder = site.folder.path / "pipelines"
    (folder / "old.yaml").rename(folder / "new.yaml")
    site.wait_for(
        lambda: (
            [(it.file, it.running) for it in site.hub.status().pipelines]
            == [("pipelines/new.yaml", True)]
        )
    )
    site.write("release", "")
    site.settle()
    assert (site.stored(), site.rejects()) == (numbered(1), [])


def test_a_waiting_message_that_the_new_filter_leaves_out_is_a_reject(site):
    site.pipeline("p", {"stepz": 1}, path="/a/*")
    site.send({"n": 0}, path="/a/kept")
    site.send({"n": 1}, path="/a/left")
    site.pipeline("p", STREAM, path="/a/kept")
    site.settle()
    assert site.stored() == numbered(1)
    assert [(it.message.path, it.errors[0].code) for it in site.rejects()] == [
        ("/a/left", "filter_changed")
    ]


def test_pipelines_that_are_not_for_devices_get_no_messages(site):
    site.pipeline("reads", STREAM, input={"path": "in.csv"})
    site.pipeline("nowhere", tagging("lost"))
    site.pipeline("off", STREAM, enabled=False)
    site.send({"n": 0})
    status = site.hub.status()
    assert status.healthy
    assert [(it.running, bool(it.note)) for it in status.pipelines] == [(False, True)] * 3
    assert [it.errors[0].code for it in site.rejects()] == ["unmatched"]


def test_two_files_cannot_share_a_name(site):
    site.pipeline("b", tagging("b"), STREAM, name="p")
    site.start()
    site.pipeline("a", tagging("a"), STREAM, name="p")
    site.wait_for(lambda: not site.hub.status().healthy)
    assert 'pipelines/b.yaml is also named "p"' in site.status("a").error
    site.start()
    assert (tag_now(site), len(site.stored())) == ("b", 1)
    site.remove("b")
    site.wait_for(lambda: site.hub.status().healthy)
    site.wait_for(lambda: tag_now(site) == "a")


def test_a_stop_does_not_wait_for_code_that_hangs_as_it_loads(site):
    site.start(timeout=3600)
    began = site.folder.path / "began"
    code = (
        f"open({str(began)!r}, 'w')\nimport time\ntime.sleep(3600)\ndef transform(row): return row"
    )
    site.pipeline("p", {"transformer": {"code": code}}, STREAM)
    site.wait_for(began.exists)
    hub = site.hub
    site.stop()
    assert hub.specs() == {}
