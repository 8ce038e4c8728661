"""The retry policy, on a clock that only the test moves."""

from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.model.backoff import LONGEST_ASKED, LONGEST_WAIT, backoff
from rowlift.model.delivery import Batching, Outage, Refusal
from rowlift.model.errors import Problem
from rowlift.model.flow import MessageSink
from rowlift.model.messages import Message
from rowlift.runtime.delivery.batches import PendingMessage, cut
from rowlift.runtime.delivery.retry import TRIES, Sender

PROBLEM = Problem(None, "status", "it answered 500")


class World(MessageSink):
    """`answer` gives None to take a message, True to refuse it for now, and False for good."""

    def __init__(self, devices, answer, **batching):
        self.answer, self.batching = answer, Batching(**batching)
        self.now, self.taken, self.delivered, self.rejected, self.calls = 0.0, [], [], [], 0
        self.sender = Sender(self, lambda: self.now)
        self.sender.add((n, Message(b"x", device=it, time=n)) for n, it in enumerate(devices))

    def send(self, messages):
        self.calls += 1
        refusals, blocked = [], set()
        for position, message in enumerate(messages):
            retry = message.device in blocked or self.answer(self, message.time)
            if retry is None:
                self.taken.append(message.time)
            else:
                refusals.append(Refusal(position, PROBLEM, retry))
                blocked |= {message.device} if retry else set()
        return refusals

    def run(self, until=1e9):
        while self.sender and self.now < until:
            self.now += self.sender.delay
            outcome = self.sender.attempt()
            self.delivered += outcome.delivered
            self.rejected += [ticket for ticket, _ in outcome.rejected]
        return self


def test_waits_double_up_to_a_cap_and_heed_a_request():
    assert backoff(1) < backoff(3) < backoff(6) < backoff(10**6) <= LONGEST_WAIT
    assert (backoff(1, 7), backoff(1, 1e9)) == (7, LONGEST_ASKED)


def test_a_batch_keeps_its_limits():
    def batches(messages, **limits):
        line, found = deque(PendingMessage(*it) for it in enumerate(messages)), []
        while line:
            found.append([it.ticket for it in cut(line, Batching(**limits))])
        return found

    sized = [Message(bytes(size)) for size in (4, 4, 20, 1, 1, 1, 1)]
    assert batches(sized, count=3, bytes=10) == [[0, 1], [2], [3, 4, 5], [6]]
    mixed = [Message(b"", device=it) for it in ("a", "a", "b", None, None, "a", "b")]
    assert batches(mixed, one_per_device=True) == [[0, 2, 3, 4], [1, 6], [5]]


@pytest.mark.parametrize("devices", ["aaaa", "abab", [None] * 4])
@pytest.mark.parametrize("poison", [{0}, {1}, {0, 1}])
def test_a_message_that_keeps_failing_becomes_a_reject(devices, poison):
    world = World(devices, lambda _, n: True if n in poison else None).run(600)
    assert (set(world.rejected), sorted(world.taken)) == (poison, sorted({0, 1, 2, 3} - poison))


def test_a_failing_message_holds_back_only_its_device():
    world = World("aabb", lambda _, n: True if n == 0 else None, count=1).run(until=1)
    assert (world.taken, list(world.sender.held)) == ([2, 3], ["a"])


@pytest.mark.parametrize("devices", ["aaaaaa", "abcabc"])
def test_nothing_is_rejected_while_everything_fails(devices):
    world = World(devices, lambda world, _: True if world.now < 3600 else None).run()
    assert (world.rejected, sorted(world.taken)) == ([], list(range(6)))
    assert world.calls < 1200


def test_failures_during_an_outage_are_not_held_against_a_message():
    stumbles = [True, True]

    def answer(world, n):
        if world.now < 3600:
            return True
        return stumbles.pop() if n == 0 and stumbles else None

    world = World("ab", answer).run()
    assert (world.rejected, sorted(world.taken)) == ([], [0, 1])


def test_an_outage_waits_as_long_as_it_asks():
    def answer(world, _):
        if world.calls <= 2 * TRIES:
            raise Outage("busy", after=100)

    world = World("aab", answer).run()
    assert (world.taken, world.now) == ([0, 1, 2], 200 * TRIES)


def test_being_throttled_is_not_held_against_a_message():
    world = World("ab", lambda *_: None, count=2)
    take = world.send
    world.send = lambda it: take(it) if world.now > 99 else [Refusal(0, PROBLEM, True, 1)]
    assert (world.run().rejected, world.delivered) == ([], [1, 0])


@given(
    st.lists(st.sampled_from(["a", "b", "c", None]), max_size=30),
    st.lists(st.sampled_from([None, True, True, True, True, False, "outage"]), max_size=120),
    st.integers(1, 5),
)
def test_each_message_is_settled_once_and_in_its_devices_order(devices, script, count):
    def answer(world, _):
        return None if not script else True if (it := script.pop()) == "outage" else it

    world = World(devices, answer, count=count)
    take = world.send

    def send(messages):
        if script[-1:] == ["outage"]:
            raise Outage(script.pop())
        return take(messages)

    world.send = send
    world.run()
    assert sorted(world.delivered + world.rejected) == list(range(len(devices)))
    assert world.delivered == world.taken
    for device in set(devices):
        own = [n for n in world.taken if devices[n] == device]
        assert own == sorted(own)
