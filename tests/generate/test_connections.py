"""Steps that write to tables, topics and HTTP servers."""

import json
from datetime import datetime

import pytest

from rowlift import generate, tasks
from rowlift.config.tasks import load_plan
from rowlift.generate import source
from rowlift.generate.connections import destination_of
from rowlift.model.errors import PipelineError, RunError
from rowlift.model.tasks import StepSpec
from tests.generate.support import consumed
from tests.io.net.stub import Stub, answer

NUMBER = {"name": "n", "type": "int", "options": {"incremental": 1}}


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def step(type, *fields, records=3, name="s", validations=(), **options):
    written = {"name": name, "type": type, "options": options, "count": {"records": records}}
    return written | {"fields": list(fields or [NUMBER]), "validations": list(validations)}


def static(name, value, type="string", **options):
    return {"name": name, "type": type, "static": value, "options": options}


def loaded(folder, *steps, **more):
    return load_plan(folder.write("task.yaml", json.dumps({"steps": steps} | more)))


def run(folder, *steps, **more):
    return generate.run(loaded(folder, *steps, **more), seed=1, workers=1)


@pytest.mark.parametrize(
    ("options", "url"),
    [
        (
            {"url": "jdbc:postgresql://db:5432/shop", "user": "a", "password": "p@:/$"},
            "postgresql://a:p%40%3A%2F%24@db:5432/shop",
        ),
        (
            {"url": "jdbc:postgresql://db/shop?user=a&password=b&ssl=true"},
            "postgresql://a:b@db/shop?sslmode=verify-full",
        ),
        (
            {"url": "jdbc:postgresql://db/shop?currentSchema=s"},
            "postgresql://db/shop?options=-csearch_path%3Ds",
        ),
        ({"url": "postgres://a:b@db/shop", "password": "c"}, "postgresql://a:c@db/shop"),
        (
            {"url": "jdbc:mysql://db/shop?serverTimezone=UTC&requireSSL=true"},
            "mysql://db/shop?ssl-mode=REQUIRED",
        ),
        ({"url": "jdbc:mariadb://${NO_SUCH_HOST:-db}/shop", "user": "a"}, "mysql://a@db/shop"),
    ],
)
def test_a_jdbc_address_becomes_the_connectors(options, url):
    endpoint = destination_of(StepSpec(name="s", type="jdbc", options=options | {"dbtable": "t"}))
    assert endpoint.parameters["url"] == url


def test_connections_come_from_application_conf_and_the_environment(folder, monkeypatch):
    folder.write(
        "application.conf",
        """
        csv { own { path = "conf.csv"
                    path = ${?CSV_PATH}
                    header = true } }
        """,
    )
    folder.write("task/deep/t.yaml", json.dumps({"name": "t", "steps": [step("json")]}))
    folder.write("plan/p.yaml", "tasks: [{name: t, dataSourceName: own}]")
    generate.run(load_plan("plan/p.yaml"))
    monkeypatch.setenv("CSV_PATH", "variable.csv")
    generate.run(load_plan("task/deep/t.yaml", ["dataSourceName=own"]))
    assert folder.read("conf.csv") == folder.read("variable.csv") == "n\n1\n2\n3\n"
    folder.write("other.conf", 'csv { own { password = "hunter2" ]')
    with pytest.raises(PipelineError, match="not valid HOCON") as failure:
        load_plan("plan/p.yaml", conf="other.conf")
    assert "hunter2" not in str(failure.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"steps": [{"nmae": 1}, {"type": "cassandra"}], "bad": 1}, "Cassandra is"),
        ({"tasks": [{"name": "lost"}, {"name": "t", "dataSourceName": "queue"}]}, "JMS is"),
        ({"dataSources": [{"connection": {"type": "rabbitmq"}, "steps": 3}]}, r"JMS \(RabbitMQ\)"),
        ({"steps": [{"options": {"metadataSourceType": "openMetadata"}}]}, "service OpenMetadata"),
        ({"steps": [{}], "config": {"flags": {"enableDeleteGeneratedRecords": True}}}, "deleting"),
    ],
)
def test_what_stays_out_is_refused_before_any_other_mistake(folder, content, cause):
    folder.write("application.conf", "jms { queue {} }")
    with pytest.raises(PipelineError, match=cause):
        load_plan(folder.write("plan.yaml", json.dumps(content)))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (step("postgres", dbtable="t"), 'it has no "url"'),
        (
            step("mysql", dbtable="t", url="jdbc:mysql://${NO_SUCH_HOST}/a"),
            "NO_SUCH_HOST is not set",
        ),
        (step("jdbc", dbtable="t", url="jdbc:oracle:thin:@x"), "not that of Postgres or MySQL"),
        (step("delta", path="t", saveMode="ignore"), '"saveMode" cannot be "ignore"'),
        (step("delta", path="t", mergeKey="n"), '"mergeKey" is not supported'),
        (step("csv", path="b.csv", nullValue="-"), '"nullValue" is not supported'),
        (step("http", url="/pets"), "must be a whole address"),
        (step("kafka", static("topic", "t")), "a field cannot choose the topic"),
        (step("delta", path="t") | {"transformation": {"className": "UpperCase"}}, "needs a file"),
    ],
)
def test_a_bad_step_stops_the_run_before_another_writes(folder, second, cause):
    with pytest.raises(PipelineError, match=cause):
        run(folder, step("csv", name="first", path="a.csv"), second)
    assert folder.names() == ["task.yaml"]


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_table_is_written_validated_replaced_and_read_for_keys(folder, request, server):
    service = request.getfixturevalue(server)
    table = {"url": service.url, "dbtable": "Generated"}
    three = [{"aggExpr": "count == 3 AND max(n) == 3"}]
    assert run(folder, step("jdbc", validations=three, **table)).checks[0].passed
    with pytest.raises(RunError, match=r"found count\(\*\) 6"):
        run(folder, step("jdbc", validations=three, **table))
    run(folder, step("jdbc", validations=three, saveMode="overwrite", **table))
    child = {"step": "child", "fields": ["n"], "cardinality": {"ratio": 1}}
    run(
        folder,
        step("jdbc", enableReferenceMode=True, **table),
        step("csv", {"name": "n", "type": "int"}, name="child", path="child.csv"),
        foreignKeys=[{"source": {"step": "s", "fields": ["n"]}, "generate": [child]}],
    )
    assert sorted(folder.read("child.csv").split()) == ["1", "2", "3"]


def test_timestamps_are_in_utc_and_as_fine_as_their_columns(folder, postgres, mariadb, monkeypatch):
    psycopg, pymysql = pytest.importorskip("psycopg"), pytest.importorskip("pymysql")
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    fields = [static(it, "2024-03-09 10:00:00.678", "timestamp") for it in "abc"]
    whole, fine = datetime(2024, 3, 9, 10), datetime(2024, 3, 9, 10, 0, 0, 678000)
    with psycopg.connect(postgres.url, autocommit=True) as database:
        database.execute("CREATE TABLE moments (a timestamp(0), b timestamp, c timestamptz)")
        run(folder, step("postgres", *fields, records=1, url=postgres.url, dbtable="moments"))
        query = "SELECT a, b, c AT TIME ZONE 'UTC' FROM moments"
        assert database.execute(query).fetchall() == [(whole, fine, fine)]
    with pymysql.connect(
        host=mariadb.host, port=mariadb.port, user="root", autocommit=True
    ) as link:
        cursor = link.cursor()
        cursor.execute("SET time_zone = '+00:00'")
        cursor.execute("CREATE TABLE test.moments (a timestamp, b datetime(3), c timestamp(6))")
        run(folder, step("mysql", *fields, records=1, url=mariadb.url, dbtable="moments"))
        cursor.execute("SELECT * FROM test.moments")
        assert cursor.fetchall() == ((whole, fine, fine),)


def test_a_row_that_a_table_refuses_is_a_reject(folder, postgres):
    psycopg = pytest.importorskip("psycopg")
    with psycopg.connect(postgres.url, autocommit=True) as database:
        database.execute("CREATE TABLE odd (n int CHECK (n % 2 = 1))")
    odd = tasks.postgres("odd", url=postgres.url, dbtable="odd")
    report = odd.fields(tasks.field("n", "int").incremental()).count(3).run()
    assert (report.steps[0].written, folder.records("odd.rejects.jsonl")[0]["record"]) == (
        2,
        {"n": 2},
    )


def test_a_kafka_record_has_only_what_the_step_gives_it(folder, kafka):
    headers = "array(named_struct('key', 'h', 'value', to_binary('é', 'utf-8')))"
    fields = [
        {"name": "key", "type": "binary", "options": {"sql": "unhex('ff00')"}},
        {
            "name": "headers",
            "type": "array<struct<key: string, value: binary>>",
            "options": {"sql": headers},
        },
        {
            "name": "partition",
            "type": "int",
            "options": {"sql": "if(n == 3, 99, if(n == 4, -1, n))"},
        },
        NUMBER,
        static("price", "1.10", "decimal(4,2)"),
        {"name": "gone", "options": {"enableNull": True, "nullProb": 1}},
    ]
    rules = [{"aggExpr": "sum(n) == 3 AND sum(body.price) == 2.2"}]
    report = run(
        folder,
        step("kafka", *fields, records=4, url=kafka.address, topic="plain", validations=rules),
    )
    records = sorted(consumed(kafka, "plain", 2), key=lambda it: it.partition())
    assert [(it.key(), it.headers(), it.partition(), it.value()) for it in records] == [
        (b"\xff\0", [("h", "é".encode())], n, b'{"n":%d,"price":1.10}' % n) for n in (1, 2)
    ]
    assert report.checks[0].passed
    causes = [it["errors"][0]["message"] for it in folder.records("s.rejects.jsonl")]
    assert causes == ["the topic has no such partition", "the partition is no whole number from 0"]


def test_kafka_takes_its_account_from_a_jaas_setting():
    jaas = r"""PlainLoginModule required username='ada' password="it's \"x\"";"""
    options = {"url": "broker:9092", "topic": "t", "kafka.sasl.jaas.config": jaas}
    found = destination_of(StepSpec(name="s", type="kafka", options=options)).parameters
    assert (found["username"], found["password"], found["options"]) == ("ada", 'it\'s "x"', {})


def test_generated_text_stays_text_in_a_request(folder, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "s3cret-token")
    tags = {
        "name": "queryParamtag",
        "type": "array<string>",
        "options": {"sql": "array('a&b', 'é')"},
    }
    header = {"name": "headerX-Note", "options": {"sql": "if(n == 2, 'a\\r\\nEvil: 1', 'fine')"}}
    fields = (
        static("url", "/pets/{id}/{up}"),
        static("pathParamid", "a/b?c"),
        static("pathParamup", ".."),
    )
    with Stub() as server:
        options = {"baseUrl": f"{server.url}/v1", "headers": {"X-Token": "${API_TOKEN}"}}
        report = run(
            folder, step("http", *fields, tags, header, NUMBER, user="a", password="b", **options)
        )
    assert (report.steps[0].written, report.rejected) == (2, 1)
    assert server.bodies == [b'{"n":1}', b'{"n":3}']
    request = server.requests[0]
    assert (request.method, request.path) == (
        "POST",
        "/v1/pets/a%2Fb%3Fc/%2E%2E?tag=a%26b&tag=%C3%A9",
    )
    sent = [request.headers[it] for it in ("X-Token", "Authorization", "X-Note", "Content-Type")]
    assert sent == ["s3cret-token", "Basic YTpi", "fine", "application/json"]


def test_a_step_sends_to_one_server(folder):
    with Stub() as one, Stub() as other:
        url = {"name": "url", "options": {"sql": f"if(n == 2, '{other.url}', '{one.url}')"}}
        report = run(folder, step("http", url, NUMBER, user="a", password="b"))
    assert (len(one.requests), other.requests, report.rejected) == (2, [], 1)


def test_answers_are_validated_and_a_refused_request_is_a_reject(folder):
    rules = [
        {"expr": "get_json_object(response.body, '$.n') == get_json_object(request.body, '$.n')"}
    ]
    with Stub(lambda it: answer(404 if b"2" in it.body else 201, it.body)) as server:
        assert run(folder, step("http", url=server.url, validations=rules)).rejected == 1
        with pytest.raises(RunError, match="1 of 3 records fail"):
            run(
                folder,
                step("http", url=server.url, validations=[{"expr": "response.statusCode == 201"}]),
            )


@pytest.mark.parametrize(
    ("count", "records", "halfway"),
    [
        ({"duration": "10s", "rate": 4}, 40, 20),
        ({"duration": "10s", "rate": 120, "rateUnit": "1m"}, 20, 10),
        ({"duration": "10s", "records": 30}, 30, 15),
        ({"rate": 5, "rateUnit": "second", "records": 50}, 50, 25),
        ({"duration": "10s", "pattern": {"type": "ramp", "startRate": 2, "endRate": 10}}, 60, 20),
        (
            {
                "duration": "10s",
                "pattern": {"type": "wave", "baseRate": 4, "amplitude": 3, "frequency": 1},
            },
            40,
            29,
        ),
        (
            {
                "duration": "10s",
                "pattern": {
                    "type": "spike",
                    "baseRate": 1,
                    "spikeRate": 21,
                    "spikeStart": 0.6,
                    "spikeDuration": 0.1,
                },
            },
            30,
            5,
        ),
        (
            {
                "pattern": {
                    "type": "stepped",
                    "steps": [{"rate": it, "duration": "5s"} for it in (1, 3)],
                }
            },
            20,
            5,
        ),
        (
            {
                "duration": "10s",
                "pattern": {
                    "type": "breakingPoint",
                    "startRate": 1,
                    "rateIncrement": 2,
                    "incrementInterval": "5s",
                },
            },
            20,
            5,
        ),
    ],
)
def test_a_stream_is_paced(folder, monkeypatch, count, records, halfway):
    """On a clock that moves only while the source waits."""
    now = [1.0]
    monkeypatch.setattr(source, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    plan = loaded(folder, step("kafka") | {"count": count})
    with generate.open_dataset(plan) as dataset:
        paced = source.StepSource(dataset, 0, "text", source.pace_of(dataset.steps[0][1]))
        paced._closed.wait = lambda seconds: now.__setitem__(0, now[0] + seconds)
        sent = [(row["n"], now[0] - 1) for it in paced.chunks() for row in it.decode(False).records]
    assert [n for n, _ in sent] == list(range(1, records + 1))
    assert abs(sum(at < 5 for _, at in sent) - halfway) <= 1
    assert 8.9 < sent[-1][1] <= 10.01
