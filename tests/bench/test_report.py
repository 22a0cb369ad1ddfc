from bench import report
from bench.measure import Measure


def test_a_figure_is_judged_against_its_must_and_its_aim():
    measure = Measure("edit", "An edit", 2.0, "ms", baseline=1.0, ratio=2.0, must=3, aim=1.5)
    [row] = report.as_json({}, [measure])["measures"]
    assert (row["meets_must"], row["meets_aim"]) == (True, False)
    assert report._row(measure)[-3:] == ("≤ 3", "≤ 1.5", "must met")
