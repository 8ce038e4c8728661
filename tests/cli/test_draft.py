def test_a_draft_runs_on_its_own_input_with_the_settings_given(folder):
    text = "PLZ;Größe;Tag\n01067;1.234,5;31.01.2024\n80331;7,25;01.02.2024\nshort\n"
    folder.write("in.csv", text.encode("cp1252"))
    drafted = folder.command("draft in.csv --set input.encoding=cp1252").stdout
    assert drafted.startswith("# 1 record(s) could not be read. The first, in.csv:4:")
    folder.write("p.yaml", drafted)
    done = folder.command("run p.yaml --to jsonl")
    assert done.stdout.splitlines() == [
        '{"PLZ":"01067","Größe":1234.5,"Tag":"2024-01-31"}',
        '{"PLZ":"80331","Größe":7.25,"Tag":"2024-02-01"}',
    ]


def test_an_input_with_no_readable_record_is_an_error(folder):
    folder.write("in.jsonl", "{nonsense\n")
    done = folder.command("draft in.jsonl")
    assert (done.returncode, done.stdout) == (1, "") and done.stderr.startswith("in.jsonl:1:")


def test_one_bad_cell_is_named_in_a_comment_and_is_the_runs_reject(folder):
    folder.write("in.csv", "qty\n" + "".join("n/a\n" if n == 40 else f"{n}\n" for n in range(80)))
    drafted = folder.command("draft in.csv").stdout
    assert (
        '{type: int, required: true}  # 1 of 80 values would be rejected, such as "n/a"' in drafted
    )
    folder.write("p.yaml", drafted)
    assert folder.command("run p.yaml -o out.csv").returncode == 3
    assert [it["line"] for it in folder.records("out.csv.rejects.jsonl")] == [42]
