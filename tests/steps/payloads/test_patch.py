import json
import random
from copy import deepcopy

import pytest

from rowlift.model.errors import Invalid, PipelineError
from rowlift.model.messages import Message
from tests.steps.payloads.support import problem, transformer

UNCHANGED = object()
# By comment, or else by error: the cases in which the standard fails and Golioth's rules do not.
DEPARTURES = {
    "Removing nonexistent field": UNCHANGED,
    "Removing deep nonexistent path": UNCHANGED,
    "Removing nonexistent index": UNCHANGED,
    "4.1. add with missing object": {"q": {"bar": 2}, "a": {"b": 1}},
    "A.12.  Adding to a Non-existent Target": {"foo": "bar", "baz": {"bat": "qux"}},
    "test with bad number should fail": UNCHANGED,
    "test op should fail": UNCHANGED,
    "test with bad array number that has leading zeros": UNCHANGED,
    "A.9.  Testing a Value: Error": UNCHANGED,
    "A.15. Comparing Strings and Numbers": UNCHANGED,
}
MARK = {"op": "replace", "path": "", "value": "every test passed"}


def patcher(*operations):
    return transformer("json-patch", patch=json.dumps(operations))


def patched(document, *operations):
    return json.loads(patcher(*operations)(Message(json.dumps(document).encode())).payload)


def test_the_conformance_cases(shared):
    files = sorted((shared / "conformance/json-patch").glob("*.json"))
    cases = [it for file in files for it in json.loads(file.read_text())]
    departed = set()
    # The disabled errors have two "op" keys, one of which is lost in reading the file.
    for case in (it for it in cases if not (it.get("disabled") and "error" in it)):
        name, document, patch = case.get("comment", case.get("error")), case["doc"], case["patch"]
        if "error" not in case:
            assert patched(document, *patch) == case.get("expected", document), name
            assert patched(document, *patch, MARK) == MARK["value"], name
        elif name in DEPARTURES:
            departed.add(name)
            expected = document if DEPARTURES[name] is UNCHANGED else DEPARTURES[name]
            assert patched(document, *patch) == expected, name
            stopped = patched(document, *patch, MARK) == document
            assert stopped == (patch[0]["op"] == "test"), name
        else:
            with pytest.raises((Invalid, PipelineError)):
                patched(document, *patch)
    assert departed == set(DEPARTURES) and len(cases) > 100


def test_digits_and_order_are_kept():
    patch = '[{"op":"add","path":"/b/n","value":1.50},{"op":"replace","path":"/z","value":1E2}]'
    given = b' {"z":0,"b":{"x":0.1000000000000000055,"y":-0},"a":[18446744073709551617, 1e400]}'
    assert transformer("json-patch", patch=patch)(Message(given)).payload == (
        b'{"z":1E2,"b":{"x":0.1000000000000000055,"y":-0,"n":1.50},'
        b'"a":[18446744073709551617, 1e400]}'
    )


@pytest.mark.parametrize(
    ("found", "wanted", "equal"),
    [
        ("1", "1.0", True),
        ("[1]", "[true]", False),
        ('{"a":0}', '{"a":false}', False),
        ("0.1", "0.10000000000000001", False),
        ('"\\u00e9"', '"é"', True),
        ("1e99999999999999999999", "1", False),
    ],
)
def test_equality(found, wanted, equal):
    patch = f'[{{"op":"test","path":"","value":{wanted}}},{json.dumps(MARK)}]'
    result = transformer("json-patch", patch=patch)(Message(found.encode()))
    assert (b"passed" in result.payload) is equal


def test_one_message_leaves_nothing_for_the_next():
    patch = patcher(
        {"op": "add", "path": "/a", "value": []}, {"op": "add", "path": "/a/-", "value": 1}
    )
    assert [patch(Message(b"{}")).payload for _ in range(2)] == [b'{"a":[1]}'] * 2


def test_repeated_copies_stop_at_the_limit():
    doubling = patcher(*[{"op": "copy", "from": "", "path": "/-"}] * 100)
    assert problem(doubling, Message(b"[1]")).code == "too_large"


@pytest.mark.parametrize(
    "operations",
    [
        [{"op": "add", "path": "/a" * 201, "value": 1}],
        [{"op": "add", "path": "/a" * 50_000, "value": 1}],
        [{"op": "copy", "from": "", "path": "/a" * 2**n} for n in range(14)],
    ],
)
def test_nesting(operations):
    assert problem(patcher(*operations), Message(b"{}")).code == "nesting"


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        ([], 'write "patch: |"'),
        ("[", "not valid JSON"),
        ("{}", "array of objects"),
        ('[{"op":"add","op":"remove","path":"/a"}]', 'the key "op" 2 times'),
        ('[{"op":[],"path":"/a"}]', 'operation 1, which needs an "op"'),
        ('[{"op":"remove","path":"/a~2"}]', 'needs a "path" such as'),
        ('[{"op":"remove","path":""}]', "the whole payload"),
        ('[{"op":"move","from":"/a","path":"/a/b"}]', "into itself"),
    ],
)
def test_a_bad_patch_stops_the_load(patch, cause):
    with pytest.raises(PipelineError) as caught:
        transformer("json-patch", patch=patch)
    assert cause in caught.value.cause


def test_a_failure_names_its_operation():
    patch = patcher({"op": "remove", "path": "/x"}, {"op": "copy", "from": "/x", "path": "/y"})
    assert problem(patch, Message(b"{}")).message == 'operation 2 (copy /y) failed: there is no "x"'


def test_a_random_patch_does_what_its_operations_do_one_by_one():
    """Between single operations the document is written out, so no value can be shared."""
    generator = random.Random(1)
    start = {"a": [1, {"b": 2}], "b": {"a": {}, "0": None}}

    def pointer():
        return "".join(generator.choices(["/a", "/b", "/0", "/1", "/-"], k=generator.randint(1, 3)))

    applied = 0
    for _ in range(100):
        document, operations = deepcopy(start), []
        for _ in range(12):
            op = generator.choice(["add", "remove", "replace", "move", "copy"])
            operation = {"op": op, "path": pointer(), "from": pointer(), "value": {"a": [0]}}
            try:
                document = patched(document, operation)
            except (Invalid, PipelineError):
                continue
            operations.append(operation)
        assert repr(patched(start, *operations)) == repr(document)
        applied += len(operations)
    assert applied > 200
