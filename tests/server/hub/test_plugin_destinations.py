"""A plugin's destination, under the server."""

from tests.server.hub.support import numbered


def test_messages_wait_for_a_plugins_destination_and_a_refused_one_is_rejected(site):
    down, log = site.folder.write("down", ""), site.folder.path / "log"
    site.folder.write("plugins/shop/spec.yml", "key: shop")
    site.folder.write(
        "plugins/shop/destination.py",
        f"""
        import os, rowlift

        def destination(rows):
            if os.path.exists({str(down)!r}):
                raise ConnectionError("the shop is shut")
            if {{"n": 1}} in rows:
                raise rowlift.Invalid.because("taken", "the shop has this one")
            with open({str(log)!r}, "a") as file:
                file.writelines(f"{{it['n']}}\\n" for it in rows)
        """,
    )
    site.pipeline("p", {"name": "shop", "destination": {"type": "shop"}})
    site.send(*numbered(4))
    site.wait_for(lambda: "the shop is shut" in str(site.hub.status()))
    down.unlink()
    site.settle()
    assert (site.folder.records("log"), len(site.rejects())) == ([0, 2, 3], 1)
