"""Data Caterer's own example files. Every address in them is replaced before one runs."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from rowlift import generate
from rowlift.config.tasks import load_plan
from rowlift.model.errors import PipelineError, RunError
from tests.generate.support import consumed
from tests.io.net.stub import Stub

REFUSED = {
    "plan/cassandra.yaml": "Cassandra is not supported",
    "plan/new-features.yaml": "Cassandra is not supported",
    "task/cassandra/advanced-cassandra-task.yaml": "Cassandra is not supported",
    "task/cassandra/cassandra-customer-task.yaml": "Cassandra is not supported",
    "task/file/json/fast-generation-reference-task.yaml": "Cassandra is not supported",
    "plan/solace.yaml": "JMS (Solace) is not supported",
    "task/jms/solace/jms-account-task.yaml": "JMS (Solace) is not supported",
}
BROKEN = {
    "plan/csv-multiple-relationships.yaml": 'is called "csv_file"',
    "plan/foreign-key-advanced-example.yaml": 'is called "ecommerce_data"',
    "plan/foreign-key-cardinality-example.yaml": 'is called "customer_postgres_data"',
    "plan/foreign-key-generation-modes-example.yaml": 'is called "product_data"',
    "plan/foreign-key-nullability-example.yaml": 'is called "order_data"',
    "plan/foreign-key-uniqueness-demo.yaml": "must be unique in 20 rows, but there are only 5",
    "task/kafka/kafka-account-task-simple.yaml": 'there is no field "body.details.update_by"',
}
"""Files that name a task or a field which is nowhere among the examples, or ask the impossible."""


@pytest.fixture
def custom(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shared / "conformance/data-caterer/data/custom"


def run(file, *overrides):
    return generate.run(load_plan(file, overrides), seed=1, workers=1)


def test_every_file_loads_or_is_refused_by_name(custom):
    schema = f"options.jsonSchemaFile={custom}/../../mount/json-schema/complex-user-schema.json"
    mounted = {
        "plan/json-schema.yaml": [f"tasks.json_schema_file.steps.json_schema.{schema}"],
        "task/file/json/json-schema-task.yaml": [f"steps.json_schema.{schema}"],
    }
    files, causes = sorted(custom.rglob("*.yaml")), {}
    for name in (str(it.relative_to(custom)) for it in files):
        try:
            generate.check(load_plan(custom / name, mounted.get(name, ())))
        except PipelineError as error:
            causes[name] = error.cause
    expected = REFUSED | BROKEN
    assert len(files) == 54
    assert {name: it for name, it in causes.items() if expected.get(name, "\0") not in it} == {}
    assert causes.keys() == expected.keys()


@pytest.fixture
def customers(postgres, custom, monkeypatch):
    """The database of the examples' own script."""
    psycopg = pytest.importorskip("psycopg")
    with psycopg.connect(postgres.url, autocommit=True) as admin:
        admin.execute("CREATE DATABASE customer")
        with psycopg.connect(postgres.url, dbname="customer", autocommit=True) as database:
            script = (custom / "../sql/postgres/customer.sql").read_text()
            database.execute(script.partition("\\c customer")[2])
            monkeypatch.setenv("POSTGRES_URL", f"jdbc:postgresql://{postgres.address}/customer")
            yield lambda query: database.execute(query).fetchone()
        admin.execute("DROP DATABASE customer WITH (FORCE)")


def test_the_postgres_plans(custom, customers):
    assert run(custom / "plan/postgres.yaml").rejected == 0
    assert customers(
        "SELECT count(DISTINCT customer_id_int), count(payload_bytes), count(open_timestamp)"
        " FROM account.accounts WHERE account_number ~ '^ACC1[0-9]{5,10}$'"
    ) == (1000, 1000, 1000)
    # The table's own foreign key holds only if the parents are written first.
    assert run(custom / "plan/postgres-multiple-tables.yaml").rejected == 0
    query = "SELECT count(*), count(DISTINCT account_number) FROM account.transactions"
    assert customers(query) == (5000, 1000)


def test_a_plan_validates_by_the_file_that_it_names(custom, customers, monkeypatch):
    monkeypatch.setenv("ENABLE_VALIDATION", "true")
    path = "app/src/test/resources/sample/json/account-gen"
    with pytest.raises(RunError) as failure:
        run(
            custom / "plan/validation.yaml",
            f"tasks.json_account_file.steps.account.options.path={path}",
        )
    assert "expected amount < 90; found" in failure.value.cause
    assert "count == 1000" not in failure.value.cause


def test_the_unified_file(custom, customers, postgres, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "p@ss/w:rd$")
    source = "dataSources.ecommerce_postgres"
    report = run(
        custom / "unified/ecommerce-unified.yaml",
        f"{source}.connection.options.url=jdbc:postgresql://{postgres.address}/customer",
        f"{source}.steps.customers.count.records=50",
        "dataSources.analytics_json.connection.options.path=analytics",
        "dataSources.reports_csv.connection.options.path=reports",
    )
    assert [it.passed for it in report.checks] == [True] * 11
    items = next(it.written for it in report.steps if it.name == "order_items")
    joined = "order_items JOIN orders USING (order_id) JOIN products USING (product_id)"
    assert customers(f"SELECT count(*) FROM {joined}") == (items,)
    assert items > 500


def test_the_mysql_plan(custom, mysql, monkeypatch):
    pymysql = pytest.importorskip("pymysql")
    monkeypatch.setenv("MYSQL_URL", f"jdbc:mysql://{mysql.address}/customer?useSSL=false")
    monkeypatch.setenv("MYSQL_USERNAME", "caterer")
    with pymysql.connect(host=mysql.host, port=mysql.port, user="root", autocommit=True) as link:
        cursor = link.cursor()
        script = (custom / "../sql/mysql/customer.sql").read_text().split(";")[:-1]
        account = "CREATE USER caterer IDENTIFIED BY 'root'", "GRANT ALL ON customer.* TO caterer"
        for statement in *script, *account:
            cursor.execute(statement)
        assert run(custom / "plan/mysql.yaml").rejected == 0
        cursor.execute(
            "SELECT count(open_date) FROM customer.accounts WHERE account_number LIKE 'ACC1%'"
        )
        assert cursor.fetchone() == (50,)


@pytest.fixture
def topic(kafka, monkeypatch, request):
    monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", kafka.address)
    return request.node.name


def test_the_kafka_plan(custom, kafka, topic):
    steps = "customer", "customer_product"
    run(
        custom / "plan/kafka.yaml",
        *(f"tasks.relationships_kafka.steps.{it}.options.topic={topic}" for it in steps),
    )
    records = consumed(kafka, topic, 6)
    assert all(it.key().decode() == json.loads(it.value())["customer_id"] for it in records)
    customers = [it for it in records if b"first_name" in it.value()]
    assert [it.headers() for it in customers] == [[("customer_id", it.key())] for it in customers]
    assert len(customers) == 2
    assert {it.key() for it in records} == {it.key() for it in customers}


def test_the_kafka_tasks(custom, kafka, topic):
    own = "dataSourceName=kafkaAccount"
    run(custom / "task/kafka/kafka-account-task.yaml", own, f"steps.1.options.topic={topic}")
    for record in consumed(kafka, topic, 10):
        assert record.key().decode() == json.loads(record.value())["account_id"]
    run(custom / "task/kafka/advanced-kafka-task.yaml", own, f"steps.1.options.topic={topic}2")
    records = consumed(kafka, f"{topic}2", 2000)
    assert {it.partition() for it in records} == {0, 1, 2, 3}
    for record in records:
        body, headers = json.loads(record.value()), dict(record.headers())
        assert list(headers) == ["event-type", "customer-id", "timestamp", "source-system"]
        assert headers["source-system"].decode() == body["metadata"]["source_system"]


def test_the_http_plan_and_tasks(custom):
    with Stub() as server:
        url = f"fields.httpUrl.fields.url.static={server.url}/anything/{{id}}"
        run(custom / "plan/http.yaml", f"tasks.simple_http.steps.account.{url}")
        assert len(server.requests) == 5
        for request in server.requests:
            body, address = json.loads(request.body), urlsplit(request.path)
            assert (request.method, address.path) == ("PUT", f"/anything/{body['account_id']}")
            assert 1 <= int(parse_qs(address.query)["limit"][0]) <= 10
            assert request.headers["X-Account-Id"] == body["account_id"]
            assert request.headers["X-Updated"] == body["details"]["updated_by"]["time"]
        assert (
            run(custom / "task/http/http-account-task.yaml", f"steps.account.{url}").rejected == 0
        )
        assert len(server.requests) == 55
        server.requests.clear()
        settings = f"options.url={server.url}/pets", "options.rowsPerSecond=500", "count.records=20"
        run(custom / "task/http/http-query-params-task.yaml", *(f"steps.1.{it}" for it in settings))
    queries = [parse_qs(urlsplit(it.path).query) for it in server.requests]
    assert [(it.method, it.body) for it in server.requests] == [("GET", b"")] * 20
    assert all(len(it["limit"]) == 1 and len(it.get("tags", [])) <= 1 for it in queries)
    assert any("," in it["tags"][0] for it in queries if "tags" in it)
