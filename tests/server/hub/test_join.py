"""A join under the server, whose own input never ends."""

from tests.server.hub.support import STREAM


def test_messages_are_joined_by_their_device_and_a_reload_reads_the_table_again(site):
    join = {"join": {"with": "../devices.csv", "on": {"message.device": "id"}}}
    site.write("devices.csv", "id,room\nd1,hall\n")
    site.pipeline("p", join, STREAM)
    site.send({"n": 1})
    site.send({"n": 2}, device="d2")
    site.settle()
    assert site.stored() == [{"n": 1, "room": "hall"}] and len(site.rejects()) == 1

    site.write("devices.csv", "id,room\nd2,attic\n")
    site.reloaded("p", lambda: site.pipeline("p", join | {"name": "rooms"}, STREAM))
    site.send({"n": 3}, device="d2")
    site.settle()
    assert site.stored("d2") == [{"n": 3, "room": "attic"}]
