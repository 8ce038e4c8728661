from tests.server.designer.test_routes import asked, call, cells, finished
from tests.support import field_step


def test_inline_code_finds_a_module_beside_it_in_a_preview_and_in_a_run(server):
    server.folder.write("orders.csv", "id\n1\n")
    server.folder.write("helper.py", "NAME = 'beside'")
    body = asked(field_step("id", "import helper\nreturn helper.NAME"))
    assert "beside" in cells(call(server, "view", body))[0][0][2]
    run = finished(server, call(server, "runs", body | {"format": "jsonl"}))
    assert server.get(f"/api/designer/runs/{run['id']}/output").json() == {"id": "beside"}
