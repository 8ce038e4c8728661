import json


def test_a_steps_pipeline_delivers_to_a_destination_of_messages(folder, server):
    pipeline = {"steps": [{"destination": {"type": "lightdb-stream"}}]}
    step = {"name": "s", "options": {"path": "s.json"}, "count": {"records": 5}}
    step |= {"fields": [{"name": "id"}], "pipeline": pipeline}
    folder.write("task.yaml", json.dumps({"name": "t", "steps": [step]}))
    done = folder.command(f"generate task.yaml --project {server.folder.path}")
    assert done.returncode == 0, done.stderr
    assert [it["data"] for it in server.items("/api/stream")] == folder.records("s.json")
