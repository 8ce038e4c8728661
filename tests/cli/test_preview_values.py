from tests.support import field_step


def test_an_integer_too_long_to_print_is_named(folder):
    folder.write("in.csv", "a\n1\n")
    folder.pipeline(field_step("a", "return 10**5000"))
    assert "int, too long to show" in folder.command("preview p.yaml -i in.csv").stdout
