"""Starting and stopping, the token, TLS, and what the command says when it cannot start."""

import asyncio
import datetime
import json
import signal
import socket
import ssl
import stat

import httpx2
import pytest
import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from uvicorn.server import ServerState

from rowlift.model.errors import RowliftError
from rowlift.server.connection import Connection
from rowlift.server.credentials import admin_token
from rowlift.server.listening import Tls
from tests.server.support import bearer


def make_certificate(folder, name, passphrase=None):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string("CN=rowlift"), datetime.timedelta(days=1)
    names = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.DNSName("iot.example")])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(names, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else plain
    folder.write(f"{name}.crt", certificate.public_bytes(pem))
    folder.write(f"{name}.key", key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))


def test_the_token_is_private_and_outlives_a_restart_as_messages_do(server):
    server.pipeline("all")
    token, file = server.token, server.folder.path / ".rowlift/token"
    assert server.output.splitlines() == [
        f"serving {server.folder.path} on http://127.0.0.1:{server.port}",
        f"the admin token is in {file}",
    ]
    assert [stat.S_IMODE(it.stat().st_mode) for it in (file, file.parent)] == [0o600, 0o700]

    second = server.folder.command("serve --port 0")
    assert (second.returncode, second.stdout) == (1, "")
    assert "fix:" in second.stderr

    assert server.ingest({"n": 1}).status_code == 202
    assert server.stop() == 0
    assert server.restart().token == token
    assert len(server.wait_for_items("/api/stream", 1)) == 1
    assert server.stop(signal.SIGINT) == 0
    assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}


def test_a_stop_finishes_the_request_under_way_and_ends_live_feeds(server):
    server.pipeline("all")
    fixed = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token}\r\n"
    address = ("127.0.0.1", server.port)
    with socket.create_connection(address, 60) as feed, socket.create_connection(address, 60) as up:
        feed.sendall(f"GET /api/live/stream {fixed}\r\n".encode())
        assert b"text/event-stream" in feed.recv(4096)
        more = "X-Device-Id: d\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
        up.sendall(f"POST /.s {fixed}Content-Type: application/json\r\n{more}".encode())
        assert b"100 Continue" in up.recv(4096)
        server.process.terminate()
        feed.makefile("rb").read()
        up.sendall(b"{}")
        assert up.recv(4096).startswith(b"HTTP/1.1 202")
    assert server.process.wait(60) == 0
    assert '"error"' not in server.log
    assert len(server.restart().wait_for_items("/api/stream", 1)) == 1


def test_tls_and_settings_from_the_environment(server):
    make_certificate(server.folder, "own")
    server.pipeline(
        "all",
        "steps: [{transformer: {type: inject-metadata}, destination: {type: lightdb-stream}}]",
    )
    server.verify = ssl.create_default_context(cafile=server.folder.path / "own.crt")
    env = {"ROWLIFT_TLS_KEY": "own.key", "ROWLIFT_TOKEN": "given", "ROWLIFT_PROJECT_ID": "farm"}
    server.start("--host", "localhost", "--tls-cert", "own.crt", env=env)
    assert server.url.startswith("https://localhost:")
    assert server.output.endswith("the admin token is in ROWLIFT_TOKEN\n")
    assert not (server.folder.path / ".rowlift/token").exists()

    assert server.ingest({}, headers={"Host": "iot.example"}).status_code == 202
    assert server.wait_for_items("/api/stream", 1)[0]["data"]["project_id"] == "farm"
    signed_in = server.stranger.post("/api/session", json={"token": "given"})
    assert "Secure" in signed_in.headers["Set-Cookie"].split("; ")
    with pytest.raises(httpx2.TransportError):
        httpx2.get(f"http://127.0.0.1:{server.port}/", headers=bearer("given"), trust_env=False)


@pytest.mark.parametrize(
    ("certificate", "key", "cause"),
    [
        ("a.crt", "b.key", "another certificate's"),
        ("locked.crt", "locked.key", "has a passphrase"),
        ("a.key", "a.crt", "cannot read a PEM pair"),
        ("a.crt", None, "cannot read a PEM pair"),
        ("a.crt", "absent", "No such file"),
    ],
)
def test_a_bad_certificate_is_explained(folder, monkeypatch, certificate, key, cause):
    for name, passphrase in ("a", None), ("b", None), ("locked", b"phrase"):
        make_certificate(folder, name, passphrase)
    monkeypatch.chdir(folder.path)
    with pytest.raises(RowliftError, match=cause):
        Tls(certificate, key).context()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("absent", "does not exist"),
        ("--tls-cert empty", "empty: cannot use the certificate"),
        ("--tls-key empty", "--tls-key needs --tls-cert"),
        ("--message-size 0", "--message-size is not a size"),
        ("--retention 30", "--retention is not a duration"),
        ("--timeout nan", "--timeout"),
        ("--allow-host https://a.example", "is not a host name"),
    ],
)
def test_a_bad_option_is_explained_before_anything_is_made(folder, options, words):
    folder.write("empty", b"")
    done = folder.command(f"serve --port 0 {options}")
    assert (done.returncode, folder.names()) == (2, ["empty"])
    assert words in done.stderr


def test_a_taken_port_is_explained(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = folder.command(f"serve --port {port}")
    assert done.returncode == 1
    assert done.stderr == (
        f"cannot listen on 127.0.0.1, port {port}: Address already in use\n"
        "  fix: stop the program that has that port, or choose another with --port\n"
    )


@pytest.mark.parametrize("text", [b"", b"\n", b"two words", b"\xff"])
def test_a_damaged_token_file_opens_nothing(folder, monkeypatch, text):
    monkeypatch.delenv("ROWLIFT_TOKEN", raising=False)
    folder.write("token", text)
    with pytest.raises(RowliftError, match="the admin token is empty, or has"):
        admin_token(str(folder.path))


@pytest.mark.parametrize(
    ("request_text", "answer"),
    [
        (b"", b""),
        (b"GET / HTTP/1.1\r\nHo", b""),
        (b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n", b""),
        (b"POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\nx", b"HTTP/1.1 204"),
    ],
)
def test_a_silent_client_is_dropped_unless_it_waits_for_an_answer(request_text, answer):
    async def slow(scope, receive, send):
        await receive()
        await asyncio.sleep(0.2)
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})

    async def exchange(near, far):
        config = uvicorn.Config(slow, timeout_keep_alive=0.03, log_config=None, ws="none")
        loop = asyncio.get_running_loop()
        near.sendall(request_text)
        near.setblocking(False)
        await loop.connect_accepted_socket(lambda: Connection(config, ServerState(), {}), far)
        return await asyncio.wait_for(loop.sock_recv(near, 12), 60)

    near, far = socket.socketpair()
    with near, far:
        assert asyncio.run(exchange(near, far)) == answer
