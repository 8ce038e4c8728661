"""However a generator keeps its state, a run that is stopped loses and repeats nothing."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.errors import RunError
from rowlift.runtime.hosted import positions
from rowlift.runtime.hosted.positions import GeneratorState
from rowlift.runtime.hosted.records import PlainPickler


def after_each_page(pages, state):
    for at in range(state.get("at", 0), len(pages)):
        yield from pages[at]
        state["at"] = at + 1


def before_each_page(pages, state):
    for at in range(state.get("at", 0), len(pages)):
        state["at"] = at + 1
        yield from pages[at]


def after_each_record(pages, state):
    return after_each_page([[it] for page in pages for it in page], state)


def before_each_record(pages, state):
    return before_each_page([[it] for page in pages for it in page], state)


def only_at_the_end(pages, state):
    return after_each_page([[it for page in pages for it in page]], state)


def in_a_nested_set(pages, state):
    done = state.setdefault("done", {"pages": set(), "score": float("nan")})
    for at, page in enumerate(pages):
        if str(at) not in done["pages"]:
            yield from page
            done["pages"].add(str(at))


STYLES = [after_each_page, before_each_page, after_each_record, before_each_record]


def run(style, pages, saved, between=0, stop_after=None):
    """What a run commits, if it is killed after so many positions, and whether it ended."""
    state = GeneratorState(saved, "source")
    records, committed, count = [], 0, 0
    for item in state.marking(map(PlainPickler().bytes_of, style(pages, state.value)), between):
        if isinstance(item, bytes):
            records.append(pickle.loads(item))
            continue
        if count == stop_after:
            return records[:committed], False
        saved.update(item)
        for name in [name for name, it in saved.items() if it is None]:
            del saved[name]
        committed, count = len(records), count + 1
    return records, True


@pytest.mark.parametrize("style", [*STYLES, only_at_the_end, in_a_nested_set])
@given(
    # So few values make many records, and whole pages, equal.
    pages=st.lists(st.lists(st.integers(0, 2), max_size=4), max_size=12),
    kills=st.lists(st.integers(0, 3), max_size=6),
    between=st.sampled_from([0, 20]),
)
def test_each_record_comes_once(style, pages, kills, between):
    saved, written = {}, []
    for stop_after in [*kills, None, None]:
        written += run(style, pages, saved, between, stop_after)[0]
    assert written == [it for page in pages for it in page]


@pytest.mark.parametrize("style", STYLES)
def test_a_killed_run_has_made_progress(style):
    written, ended = run(style, [[it, it] for it in range(20)], {}, stop_after=2)
    assert (ended, 0 < len(written) < 40) == (False, True)


def test_a_page_that_grew_before_it_was_read_again_gives_its_new_records():
    saved = {}
    assert run(after_each_page, [[1, 2], [3], [4]], saved, stop_after=1) == ([1, 2], False)
    assert run(after_each_page, [[1, 9, 2], [3], [4]], saved) == ([9, 3, 4], True)


def test_a_long_search_for_a_position_is_given_up(monkeypatch):
    monkeypatch.setattr(positions, "_MOST_EFFORT", 2000)
    saved = {}
    assert run(after_each_page, [list(range(100)), [1]], saved, stop_after=1)[1]
    assert "seen" not in saved


@pytest.mark.parametrize(
    ("saved", "told"),
    [
        ({"cursor": b"page 3"}, "cannot be read"),
        ({"cursor": b"3"}, "not a dict"),
        ({"state": b"\2"}, "later rowlift"),
    ],
)
def test_a_state_that_cannot_be_used(saved, told):
    with pytest.raises(RunError, match=told):
        GeneratorState(saved, "source")
