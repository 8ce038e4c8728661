import gzip
from contextlib import closing

import pytest

from rowlift.io.files.input_file import InputFile
from rowlift.model.errors import RunError
from rowlift.model.specs import Limits, ReadOptions


def line_end(data, at_limit):
    return data.rfind(b"\n") + 1


def pieces(path, data, limits=None, boundary=line_end, **options):
    path.write_bytes(data)
    with closing(InputFile(str(path), ReadOptions(**options), limits or Limits())) as file:
        file.as_text()
        remaining, found = file.remaining, list(file.pieces(boundary))
    assert sum(piece.size for piece in found) == remaining
    return found


@pytest.mark.parametrize(
    ("name", "data", "encoding"),
    [
        ("a", "é\nlonger\nc".encode("utf-8-sig"), "utf-8"),
        ("a", "é\nlonger\nc".encode("utf-16"), "utf-16"),
        ("a.gz", gzip.compress("é\nlonger\nc".encode("cp1252"), mtime=0), "cp1252"),
    ],
)
def test_pieces_are_whole_records_in_utf8(tmp_path, name, data, encoding):
    found = pieces(tmp_path / name, data, Limits(chunk_bytes=4), encoding=encoding)
    assert [piece.read().decode() for piece in found] == ["é\n", "longer\n", "c"]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_the_record_limit_holds_at_any_chunk_size(tmp_path, size):
    limits = Limits(chunk_bytes=size, record_bytes=10)
    assert len(pieces(tmp_path / "a", b"0123456789\n" * 5, limits)) == 5
    with pytest.raises(RunError, match="at byte 2 is longer than the limit of 10 bytes"):
        pieces(tmp_path / "a", b"a\n0123456789x\nb\n", limits)


def test_the_limit_flag_describes_the_bytes_offered(tmp_path):
    def boundary(data, at_limit):
        assert at_limit == (len(data) > 10)
        return line_end(data, at_limit)

    assert (
        len(pieces(tmp_path / "a", b"abc\n" * 9, Limits(chunk_bytes=4, record_bytes=10), boundary))
        == 9
    )


def test_a_file_cut_short_during_the_run(tmp_path):
    (piece,) = pieces(tmp_path / "a", b"a\nb\n")
    (tmp_path / "a").write_bytes(b"a\n")
    with pytest.raises(RunError, match="changed during the run"):
        piece.read()


def test_a_damaged_archive(tmp_path):
    with pytest.raises(RunError, match="cannot read"):
        pieces(tmp_path / "a.gz", gzip.compress(b"a\n" * 100)[:-9])


def test_pieces_found_from_their_tails_are_the_same(tmp_path):
    lines = [b"x" * (100_000 if n % 1500 == 1499 else n % 500) + b"\n" for n in range(9000)]
    path, limits, ends = tmp_path / "a", Limits(chunk_bytes=460_000), []

    def from_tail(tail):
        ends.append(line_end(tail, False))
        return ends[-1]

    expected = pieces(path, b"\xef\xbb\xbf" + b"".join(lines), limits)
    with closing(InputFile(str(path), ReadOptions(), limits)) as file:
        file.as_text()
        assert list(file.pieces(line_end, from_tail)) == expected
    assert any(ends) and not all(ends)


def test_a_piece_with_no_quote_is_cut_without_being_kept(tmp_path):
    lines = [b'"\n"\n' if n == 20_000 else b"x" * 99 + b"\n" for n in range(40_000)]
    path, limits, kept = tmp_path / "a", Limits(chunk_bytes=600_000), []

    def boundary(data, at_limit):
        kept.append(b'"' in data)
        return line_end(data, at_limit)

    expected = pieces(path, b"".join(lines), limits)
    with closing(InputFile(str(path), ReadOptions(), limits)) as file:
        file.as_text()
        assert list(file.pieces(boundary, lambda tail: 0, any_line=True)) == expected
    assert kept.count(True) == 1 and len(kept) <= 2 < len(expected)
