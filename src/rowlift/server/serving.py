"""Runs a server until it is told to stop."""

from __future__ import annotations

import gc
import logging
import os
import resource
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import cast

import uvicorn
from msgspec import Struct

from rowlift.io.store.devices import Devices
from rowlift.server.access import Access
from rowlift.server.app import create_app
from rowlift.server.connection import IDLE_SECONDS
from rowlift.server.credentials import admin_token
from rowlift.server.fast_ingest import FastIngestProtocol
from rowlift.server.hosts import Hosts, is_loopback
from rowlift.server.hub import Hub
from rowlift.server.hub.settings import Settings
from rowlift.server.listening import Tls, listen
from rowlift.server.logs import start_logging

_GRACE_SECONDS = 10
_STRONG_TOKEN = 16

log = logging.getLogger(__name__)


class Ready(Struct, frozen=True):
    url: str
    token_place: str
    """A file's path, or the name of the environment variable."""
    access: Access


def serve(
    settings: Settings,
    host: str = "127.0.0.1",
    port: int = 9898,
    *,
    tls: Tls | None = None,
    allowed_hosts: Sequence[str] = (),
    log_level: str = "info",
    on_ready: Callable[[Ready], object] | None = None,
) -> None:
    """Serve until SIGTERM or Ctrl-C. Port 0 takes any free one. `on_ready` must not block."""
    formatter = start_logging(log_level)
    _allow_many_connections()
    context = tls.context() if tls else None
    # uvicorn raises the signal again once it has stopped, and one may also come before it starts.
    with suppress(KeyboardInterrupt), listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        names = [host, *allowed_hosts, *(tls.names() if tls else ())]
        hosts = Hosts(names, loopback=is_loopback(address))
        url = f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        hub = Hub(settings)
        hub.start()
        try:
            formatter.token, token_place = admin_token(hub.database.folder)
            access = Access(formatter.token, Devices(hub.database), hosts)
            _warn_of_exposure(access, tls)
            middleware = create_app(hub, access)
            config = uvicorn.Config(
                middleware,
                loop="uvloop",
                http=cast(type[FastIngestProtocol], partial(FastIngestProtocol, middleware)),
                interface="asgi3",
                lifespan="on",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=IDLE_SECONDS,
                timeout_graceful_shutdown=_GRACE_SECONDS,
                ssl_context_factory=(lambda *_: context) if context else None,
            )
            _Server(config, Ready(url, token_place, access), on_ready).run([listener])
        finally:
            hub.stop()
    log.info("stopped")


def _allow_many_connections() -> None:
    """Raise the limit on open files, or 1,024 connections would leave none for the store."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _warn_of_exposure(access: Access, tls: Tls | None) -> None:
    if access.hosts.loopback:
        return
    if len(access.token) < _STRONG_TOKEN:
        log.warning("the admin token is short enough to guess, and lets its holder run code")
    if not tls:
        log.warning("tokens and keys travel unencrypted, unless a proxy in front adds TLS")


class _Server(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, ready: Ready, on_ready: Callable[[Ready], object] | None
    ) -> None:
        super().__init__(config)
        self._ready, self._on_ready = ready, on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # Freeze what start-up made, since it lives for good and each full collection would scan it.
        gc.freeze()
        log.info("listening", extra={"url": self._ready.url, "pid": os.getpid()})
        if self._on_ready:
            self._on_ready(self._ready)
