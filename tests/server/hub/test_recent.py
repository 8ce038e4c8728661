"""The messages that are held for the designer are bounded in number, size and time."""

import time

from rowlift.model.messages import Message
from rowlift.model.specs import MIB
from rowlift.server.hub.recent import Recent


def add(recent, numbers, size=1):
    messages = [Message(b"x" * size, id=str(number)) for number in numbers]
    recent.add(messages, size * len(messages))


def held(recent):
    return [int(message.id) for message in recent.messages()]


def test_only_the_newest_thousand_are_held():
    recent = Recent()
    for start in range(0, 2100, 700):
        add(recent, range(start, start + 700))
    assert held(recent) == [*range(1100, 2100)]


def test_large_messages_are_held_up_to_a_size():
    recent = Recent()
    for number in range(40):
        add(recent, [number], MIB)
        assert len(held(recent)) <= 8 and held(recent)[-1] == number


def test_messages_are_forgotten_by_when_they_came(monkeypatch):
    recent, start = Recent(), time.time()
    add(recent, [1, 2])
    monkeypatch.setattr(time, "time", lambda: start + 50)
    add(recent, [3])
    recent.expire(60)
    assert held(recent) == [1, 2, 3]
    recent.expire(30)
    assert held(recent) == [3]
