"""An error about a file shows none of the credentials that are written out in it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.config import load_pipeline
from rowlift.engine.lower import lower
from rowlift.model.credentials import masked, masked_lines
from rowlift.model.errors import PipelineError
from rowlift.runtime.built_ins import StandardCatalog

INFLUX = "steps:\n- destination:\n    type: influxdb\n    parameters:\n      "


@pytest.mark.parametrize(
    "text",
    [
        'steps: [{destination: {type: webhok, parameters: {url: "http://u:HUSH@h/?token=HUSH"}}}]',
        'output: {type: postgre, url: "host=h password=HUSH user=u"}',
        'steps: "postgres://u:HUSH@h/d"',
        "steps:\n- transformer:\n    code: |\n      API_KEY = 'HUSH' +\n",
        INFLUX + "headers: {Authorization: Bearer HUSH, x: [}",
        INFLUX + "headers: {x-api-key: " + "HUSH" * 99 + ", x: [}",
        INFLUX + "tokn: HUSH",
        INFLUX + "ulr: https://hooks.example.com/services/T0/B0/HUSH",
        INFLUX + "url: [https://h:1/botHUSH:HUSH/HUSH==?t=HUSH&HUSH#HUSH]",
        INFLUX + "url: https://h?hook=HUSH,HUSH/${A}HUSH: x",
        INFLUX + "pasword: HUSH, HUSH",
        INFLUX + "token: [HUSH, HUSH]",
        INFLUX + "token: *HUSH",
        INFLUX + "token: !HUSH",
        INFLUX + "token: @HUSH",
        INFLUX + "token: 'HUSH",
        INFLUX + "token: HUSH$HUSH",
        INFLUX + "url: http://u:HUSH$HUSH@h",
        INFLUX + "token:HUSH",
        INFLUX + "url: x\n      token HUSH\n      org: o",
        INFLUX + "token: a\n      token: HUSH",
        INFLUX + "token:\n        @HUSH",
        INFLUX + "service_account: |\n        HUSH\n        HUSH$HUSH",
    ],
)
def test_a_load_error_hides_them(folder, text):
    with pytest.raises(PipelineError) as caught:
        lower(load_pipeline(str(folder.write("p.yaml", text))), StandardCatalog(), output=False)
    assert "HUSH" not in str(caught.value).rpartition("p.yaml")[2]


@pytest.mark.parametrize(
    "setting",
    ["pasword=HUSH HUSH", "ulr=https://u:HUSH@h/HUSH", "x.Authorization=Bearer HUSH", "token HUSH"],
)
def test_an_error_in_an_override_hides_them(folder, setting):
    file = str(folder.write("p.yaml", INFLUX + "org: o"))
    overrides = [f"steps.1.destination.{setting}" if "=" in setting else setting]
    with pytest.raises(PipelineError, match="--set") as caught:
        lower(load_pipeline(file, overrides), StandardCatalog(), output=False)
    assert "HUSH" not in str(caught.value).rpartition("--set")[2]


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("url: http://ann:p@ss/w@host/a?b=1&sig=xyz", "url: http://ann:******@host/*?b=*&sig=***"),
        ('{"password": "a\\"b", "user": "ann"}', '{"password": "****", "user": "ann"}'),
        (
            "c: Endpoint=sb://h/;SharedAccessKey=abc;A=b",
            "c: Endpoint=sb://h/;SharedAccessKey=***;A=b",
        ),
    ],
)
def test_the_rest_of_the_line_stays_in_place(line, shown):
    assert masked(line) == shown


@pytest.mark.parametrize(
    "text",
    [
        "token: $TOKEN",
        "{url: https://host:8086/${HOOK}/?a=${B}, org: plant}",
        'headers: {Authorization: "Bearer ${TOKEN}", a: b}',
        "url: postgres://ann:${PASSWORD}@host:5432/db",
        "token: {type: hash, optinal: true}",
        "password:\n  type: hash\n  optinal: true",
        "token = sorted(row, key=len)",
        "key: user-defined-transformation",
    ],
)
def test_what_is_no_credential_is_shown(text):
    assert list(masked_lines(text.split("\n"))) == text.split("\n")


PIECES = ["token", "://", "$A", "${", *":=@\"'\\{}[],&? -|\ta"]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join)))
def test_masking_moves_nothing(lines):
    for line, shown in zip(lines, masked_lines(lines), strict=True):
        assert all(after in (before, "*") for before, after in zip(line, shown, strict=True))
