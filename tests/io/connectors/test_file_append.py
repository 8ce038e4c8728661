import json

import pytest

from rowlift.model.delivery import Outage
from rowlift.model.messages import Message
from rowlift.model.specs import Endpoint, Limits
from rowlift.runtime.built_ins import StandardCatalog
from rowlift.runtime.delivery.writers import open_writer


def writer_of(path, **options):
    return open_writer(
        StandardCatalog(), Endpoint(parameters={"path": str(path), **options}), Limits()
    )


def send(writer, *records):
    return [it.position for it in writer.send([Message(json.dumps(it).encode()) for it in records])]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_kill_at_any_byte_leaves_only_whole_records(folder, name):
    first, second = {"n": 1, "text": "é"}, {"n": 22, "text": 'a\n"b"\n,c'}
    path = folder.path / name
    send(writer_of(path), first)
    one = path.read_bytes()
    send(writer_of(path), second)
    both = path.read_bytes()
    for cut in range(len(one) + 1, len(both)):
        path.write_bytes(one)
        send(writer_of(path), second)
        path.write_bytes(both[:cut])
        writer = writer_of(path)
        send(writer, second)
        writer.close()
        assert path.read_bytes() == both
        assert (folder.path / f"{name}.torn").read_bytes().endswith(both[len(one) : cut] + b"\n")


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.csv", "b,a\n1,2", "b,a\n1,2\n4,3\n"),
        ("a.csv", "\ufeffb,a", "\ufeffb,a\n4,3\n"),
        ("a.csv", "b,a\n1,2\n5", "b,a\n1,2\n4,3\n"),
        ("a.jsonl", '{"a":1}', '{"a":1}\n{"a":3,"b":4}\n'),
        ("a.jsonl", '{"a":1}\n{"a', '{"a":1}\n{"a":3,"b":4}\n'),
    ],
)
def test_a_whole_last_line_with_no_end_is_kept(folder, name, before, after):
    send(writer_of(folder.write(name, before)), {"a": 3, "b": 4})
    assert folder.read(name) == after


def test_a_rotated_file_begins_again_with_its_header(folder):
    writer = writer_of(path := folder.path / "out.csv", delimiter=";", encoding="cp1252")
    assert send(writer, {"é": 1, "b": 2}, {"é": "数"}, 5) == [1, 2]
    path.rename(folder.path / "old.csv")
    assert send(writer, {"b": 3}, {"c": 1}) == [1]
    assert path.read_bytes() == b"\xe9;b\n;3\n"


def test_a_file_that_cannot_be_written_is_an_outage(folder):
    obstacle = folder.write("logs", "a file, where a folder should be")
    writer = writer_of(obstacle / "out.jsonl")
    with pytest.raises(Outage, match="cannot write"):
        send(writer, {"n": 1})
    obstacle.unlink()
    assert (send(writer, {"n": 1}), folder.records("logs/out.jsonl")) == ([], [{"n": 1}])
