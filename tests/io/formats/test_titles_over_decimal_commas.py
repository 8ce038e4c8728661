def test_the_advised_skip_is_the_one_that_reads_the_file(folder):
    folder.write("in.csv", "Report\nMade today\nname;price\nA;2,5\nB;3,5\nC;4,5\n")
    folder.pipeline()
    assert "set input.skip to 2 " in folder.command("run p.yaml -i in.csv").stderr
    folder.run("in.csv", "out.jsonl", "input.skip=2")
    assert folder.records("out.jsonl")[0] == {"name": "A", "price": "2,5"}
