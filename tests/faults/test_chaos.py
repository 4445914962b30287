from tests.faults import chaos


def test_a_short_chaos_run_breaks_no_promise():
    report = chaos.run(seconds=25, decisions=200, faults=10)
    assert report.violations == [], report
    struck = ("no answer", "effect unknown", *chaos.FOR_NOW)
    assert any(report.answers[each] for each in struck), "the faults never struck a request"
    assert any(each.endswith("repaired") for each in report.losses), "no store went back"
    assert report.modes.keys() == {"direct", "executor"}
