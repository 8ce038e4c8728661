import pytest

from rowlift.engine.fan_outs import FanOuts, text_of
from rowlift.model.errors import Invalid
from rowlift.model.flow import Replay
from rowlift.server.hub.placing import Choice, place


def test_a_stored_child_with_only_a_position_is_taken_only_on_request():
    fan_outs = FanOuts()
    fan_outs.add((0, ()), None, text_of([{"n": 1}, {"n": 3}]))
    _, doubted = place({"p": None}, "p", Replay(child=(1,)), Choice())
    with pytest.raises(Invalid, match="by_position"):
        fan_outs.follow((0, ()), None, 2, 1, *doubted.siblings)
    assert place({"p": None}, "p", doubted, Choice(by_position=True)) == ("p", Replay(child=(1,)))
