import socket

from tests.services.programs import HOST
from tests.services.tcp_proxy import TcpProxy


def test_a_proxy_relays_until_it_is_shut_and_again_once_open():
    with socket.create_server((HOST, 0)) as server, TcpProxy(server.getsockname()[1]) as proxy:
        for _ in range(2):
            with socket.create_connection((HOST, proxy.port)) as client, server.accept()[0] as peer:
                proxy.shut_after(6)
                client.sendall(b"ping")
                assert peer.recv(9) == b"ping"
                peer.sendall(b"pong")
                assert client.recv(9) == b"pong"
                client.sendall(b"lost")
                assert peer.recv(9) == b""
            with socket.create_connection((HOST, proxy.port)) as client:
                assert client.recv(9) == b""
            proxy.open()
        assert proxy.turned_away == 2
