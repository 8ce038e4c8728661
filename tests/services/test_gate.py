import socket

from tests.services.gate import Gate
from tests.services.programs import HOST


def test_a_gate_relays_until_it_is_shut_and_again_once_open():
    with socket.create_server((HOST, 0)) as server, Gate(server.getsockname()[1]) as gate:
        for _ in range(2):
            with socket.create_connection((HOST, gate.port)) as client, server.accept()[0] as peer:
                gate.shut_after(6)
                client.sendall(b"ping")
                assert peer.recv(9) == b"ping"
                peer.sendall(b"pong")
                assert client.recv(9) == b"pong"
                client.sendall(b"lost")
                assert peer.recv(9) == b""
            with socket.create_connection((HOST, gate.port)) as client:
                assert client.recv(9) == b""
            gate.open()
        assert gate.turned_away == 2
