"""The API. Each module has a `router`, which `server.app.ROUTERS` lists."""
