from benchmarks.chart import DOCS, drawing


def test_the_chart_shows_the_figures_of_the_table():
    assert (DOCS / "speed.svg").read_text() == drawing(), "run: python -m benchmarks.chart"
