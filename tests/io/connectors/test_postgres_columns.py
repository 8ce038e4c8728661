"""What each type of column takes from a record, and what a role or an encoding rules out."""

from contextlib import nullcontext
from decimal import Decimal
from uuid import uuid4

import pytest

from rowlift.io.connectors.sql import postgres_fits
from rowlift.model.errors import Invalid, RunError
from tests.io.connectors.databases import Database

TYPES = """
    CREATE DOMAIN tenths AS numeric(4,1); CREATE DOMAIN several AS tenths[];
    CREATE DOMAIN price AS money; CREATE TYPE line_of AS (note text, qty tenths, days date[]);
    CREATE TYPE span AS RANGE (subtype = tenths)
"""
FEW_AND_MANY = pytest.mark.parametrize("count", [4, 600])


@pytest.mark.parametrize(
    ("column", "kept", "stored", "lost"),
    [
        ("money", "12.50", "$12.50", "12,50"),
        ("money", "-$1,250.00", "-$1,250.00", "1,250"),
        ("money", "1,250.5", "$1,250.50", "$1.255"),
        ("money", 1e16, "$10,000,000,000,000,000.00", "$"),
        ("price", 7, "$7.00", "1.250,00"),
        ("money[]", '{1.5,"$1,000.00"}', '{$1.50,"$1,000.00"}', '{"12,50"}'),
        ("numeric(4,1)[]", "{1.20, NULL}", "{1.2,NULL}", "{1.25}"),
        ("numeric(4,1)[]", '[0:0][1:1]={{"1.2"}}', "[0:0][1:1]={{1.2}}", r'{{1},{"1.2\5"}}'),
        ("tenths[]", [1.5], "{1.5}", [1.25]),
        ("several", "{1.5}", "{1.5}", "{ 1.25 }"),
        ("real[]", "{0.1}", "{0.1}", "{0.123456789}"),
        ("varchar(4)[]", r'{"a\"\\", "NULL"}', r'{"a\"\\","NULL"}', '{"abcd "}'),
        ("date[]", "{2024-01-31}", "{2024-01-31}", "{03/04/2024}"),
        ("bytea[]", [r"\x00ff"], r'{"\\x00ff"}', ["AP8="]),
        ("daterange", "[2024-01-01,)", "[2024-01-01,)", "[2024-01-01,03/04/2024)"),
        ("tsrange", "empty", "empty", '["2024-01-01 10:00+02",)'),
        ("span", "(1.5,2]", "(1.5,2.0]", "(1.25,2]"),
        ("daterange[]", ["(,2024-01-01)"], '{"(,2024-01-01)"}', ["(,2024-01-01T10:00)"]),
        ("datemultirange", "{[2024-01-01,)}", "{[2024-01-01,)}", "{(,2020-01-01), [1/2/2024,)}"),
        ("line_of", '("a,""b",1.5,)', '("a,""b",1.5,)', "(a,1.25,)"),
        ("line_of", '("",,{})', '("",,{})', '(a,1,"{2024-01-01,1/2/2024}")'),
        ("line_of[]", '{"(a,1.5,)"}', '{"(a,1.5,)"}', '{"(a,1.25,)"}'),
        ("line_of", {"qty": 1.5, "note": "a"}, "(a,1.5,)", {"qty": 1.25}),
        ("line_of[]", [{"days": ["2024-01-01"]}], '{"(,,{2024-01-01})"}', [{"other": 1}]),
        ("interval", "PT0.000001S", "00:00:00.000001", "PT0.0000001S"),
        ("interval", "1.5 years", "1 year 6 mons", "P1.55Y"),
        ("interval(0)", "90 min", "01:30:00", "1.5 s"),
        ("interval day", "P2D", "2 days", "36 hours"),
        ("interval minute to second", "1:30", "01:30:00", "0:0:0.1234567"),
        ("interval year[]", ["P2Y"], '{"2 years"}', "{P18M}"),
        ("date", "0044-03-15 BC", "0044-03-15 BC", "15/03/44 BC"),
    ],
)
def test_no_part_of_a_value_is_lost_quietly(pg, column, kept, stored, lost):
    pg.sql(f"{TYPES}; CREATE TABLE t (v {column})")
    pg.load([{"v": lost}, {"v": kept}])
    assert (pg.sql("SELECT v::text FROM t"), pg.rejects()) == ([(stored,)], [(1, "lossy")])


def test_money_follows_the_locale_of_the_server():
    euros = postgres_fits.Money("1.234.567,00 €", "-1.234.567,00 €")
    assert list(map(euros.fit, ["12.50", "-1.250,00 €"])) == ["12,50", "-1.250,00 €"]
    yen = postgres_fits.Money("￥1,234,567", "￥-1,234,567")
    assert list(map(yen.fit, ["12.0", "￥1,250"])) == ["12", "￥1,250"]
    for money, cell in (euros, "12.505"), (euros, "1,250.00 €"), (yen, "12.5"), (yen, "1,250"):
        with pytest.raises(Invalid):
            money.fit(cell)


def as_role(pg, grants):
    role = f"r{uuid4().hex}"
    ((schema,),) = pg.sql("SELECT current_schema()")
    pg.sql(f"CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {schema} TO {role}")
    pg.sql(f"GRANT {grants} ON t TO {role}")
    return pg.address["url"].replace("postgres@", f"{role}@")


@pytest.fixture
def latin1(pg, postgres):
    """A database in LATIN1, where nobody has been granted temporary tables."""
    import psycopg

    name = f"d{uuid4().hex}"
    pg.sql(f"CREATE DATABASE {name} ENCODING 'LATIN1' TEMPLATE template0")
    pg.sql(f"REVOKE TEMP ON DATABASE {name} FROM PUBLIC")
    url = postgres.url.removesuffix("postgres") + name
    with psycopg.connect(url, autocommit=True) as connection:
        yield Database("postgres", {"url": url}, connection, pg.folder)


@FEW_AND_MANY
@pytest.mark.parametrize("mode", ["append", "upsert"])
def test_row_security_refuses_only_its_row(pg, count, mode):
    pg.sql("CREATE TABLE t (n integer PRIMARY KEY); ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    pg.sql("CREATE POLICY mine ON t USING (n <> 2)")
    url = as_role(pg, "SELECT, INSERT, UPDATE")
    pg.load([{"n": n} for n in range(count)], url=url, mode=mode, key="n")
    assert (len(pg.rows()), pg.rejects()) == (count - 1, [(3, "refused")])


@FEW_AND_MANY
@pytest.mark.parametrize("grants", ["SELECT", "INSERT"])
def test_a_missing_grant_is_no_fault_of_a_row(pg, count, grants):
    pg.sql("CREATE TABLE t (id serial, n integer)")
    with pytest.raises(RunError, match=r"permission denied for (table|sequence)"):
        pg.load([{"n": n} for n in range(count)], url=as_role(pg, grants))


@FEW_AND_MANY
def test_an_upsert_needs_no_temporary_table(latin1, count):
    latin1.sql("CREATE TABLE t (n integer PRIMARY KEY)")
    url = as_role(latin1, "SELECT, INSERT, UPDATE")
    latin1.load([{"n": n} for n in range(count)], url=url, mode="upsert", key="n")
    assert len(latin1.rows()) == count


@FEW_AND_MANY
def test_a_character_that_the_database_lacks_refuses_only_its_row(latin1, count):
    records = [{"n": n, "v": "5 €" if n == 1 else "é"} for n in range(count)]
    latin1.load([*records, {"n": count, "€": 1}])
    assert latin1.rows() == [it for it in records if it["n"] != 1]
    assert latin1.rejects() == [(2, "refused"), (count + 1, "unknown_column")]
    (error,) = latin1.folder.records("rejects.jsonl")[0]["errors"]
    assert (error["field"], "U+20AC" in error["message"]) == ("v", True)


def test_a_domain_keeps_its_scale_under_another(pg):
    pg.sql(f"{TYPES}; CREATE DOMAIN weight AS tenths")
    pg.sql("CREATE TABLE t (v weight)")
    pg.load("v\n1.25\n1.5\n")
    assert (pg.rows(), pg.rejects()) == ([{"v": Decimal("1.5")}], [(2, "lossy")])


@pytest.mark.parametrize("committed", [False, True])
def test_a_run_says_truly_whether_a_commit_that_was_cut_off_succeeded(pg, monkeypatch, committed):
    import psycopg

    pg.sql("CREATE TABLE t (n integer)")
    commit = psycopg.Connection.commit

    def cut_off(connection):
        monkeypatch.undo()
        if committed:
            commit(connection)
        connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(psycopg.Connection, "commit", cut_off)
    with nullcontext() if committed else pytest.raises(RunError, match="terminating"):
        pg.load([{"n": 1}])
    assert len(pg.rows()) == committed
