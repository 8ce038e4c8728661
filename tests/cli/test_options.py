import pytest


@pytest.mark.parametrize("option", ["--timeout", "--retry-for"])
def test_nan_is_no_number_of_seconds(folder, option):
    folder.write("in.csv", "a\n1\n")
    folder.pipeline()
    done = folder.command(f"run p.yaml -i in.csv {option} nan")
    assert done.returncode == 2
    assert "nan is not a number of seconds" in done.stderr


def test_the_list_of_commands_has_whole_sentences(folder):
    listed = folder.command("--help").stdout.partition("Commands:")[2]
    assert "Run a pipeline on its input." in listed
    assert "..." not in listed
