"""Files as people type and paste them."""

import pytest
from support import write

import dse
from dse.core.tables import read_table
from dse.core.traces.reading import read_trace
from dse.search_spaces.plant_sizing.catalogue import read_catalogue


@pytest.mark.parametrize("first", ["NaN", "inf", "n/a", "#DIV/0!", "about 1200.5"])
def test_a_traces_bad_first_sample_is_not_taken_for_its_header(first):
    with pytest.raises(dse.InputError, match="line 2, column time_us"):
        read_trace(write("t.csv", f"time_us\n{first}\n1310.25\n990.5\n"))


def test_totals_are_neither_samples_nor_candidates(caplog):
    assert read_trace(write("t.csv", "run,time\n1,5.5\n2,7\n3,6\nTotal,18.5\n")).times.tolist() == [5.5, 7, 6]
    text = "name;cost;error\nsmall;1,0;0,2\nlarge;7,0;0,03\nTotal;{}\n"
    for total in ("8,0;0,23", "8;", "9;"):
        assert list(read_catalogue(write("c.csv", text.format(total)), "cost", ["x"])["x"]) == ["small", "large"]
    assert "Total" in read_catalogue(write("c.csv", text.format("3;0,1")), "cost", ["x"])["x"]
    assert "line 4: this row is called Total" in caplog.text


def test_fences_wide_digits_and_decomposed_accents():
    sheet = read_table(write("t.csv", "```\ndure\u0301e,b\n\uff11\uff0e\uff15,2\n```\n"), ["dur\u00e9e"])
    assert sheet.numbers("dur\u00e9e") == [1.5]


def test_a_stray_word_among_a_parameters_numbers_is_named(caplog):
    dse.check(dse.Study(table=write("t.csv", "a,y\n1,1\n#REF!,2\n3,3\n"), objectives={"y": "min"}))
    assert "line 3, column a: '#REF!' is not a number" in caplog.text


def test_an_invisible_character_is_named():
    with pytest.raises(dse.InputError, match="line 1 has a no-break space"):
        dse.check(write("s.toml", 'table =\u00a0"t.csv"'))
