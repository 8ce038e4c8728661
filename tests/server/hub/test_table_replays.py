import pytest

from tests.io.connectors.databases import db, duck, lite, maria, my, pg  # noqa: F401
from tests.support import row_step

NOT_NEW = row_step("transformer", "assert row['v'] != 'new'\nreturn row")


@pytest.mark.parametrize(
    ("later", "more", "rows", "stale"),
    [
        (False, {}, [(1, "new"), (2, "new")], 0),
        (True, {}, [(1, "shipped"), (2, "new")], 1),
        (True, {"newer_by": "at"}, [(1, "shipped"), (2, "new")], 0),
    ],
)
def test_a_replay_never_overwrites_a_newer_row(site, db, later, more, rows, stale):  # noqa: F811
    table = {"destination": db.endpoint(mode="upsert", key="k", **more)}
    site.pipeline("p", NOT_NEW, table)
    site.send({"k": 1, "v": "quoted", "at": 1})
    site.settle()
    site.send({"k": 1, "v": "new", "at": 2}, {"k": 2, "v": "new", "at": 2})
    if later:
        site.send({"k": 1, "v": "shipped", "at": 3})
    site.settle()

    site.reloaded("p", lambda: site.pipeline("p", table))
    for _ in range(2):
        site.hub.replay()
        site.settle()
        assert db.sql("SELECT k, v FROM t ORDER BY k") == rows
        assert [it.errors[0].code for it in site.rejects()] == ["stale"] * stale
