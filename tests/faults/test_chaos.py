from tests.faults import chaos


def test_a_short_chaos_run_breaks_no_promise():
    report = chaos.run(seconds=25, decisions=200, faults=10)
    assert report.violations == [], report
    assert report.answers["no answer"] and report.answers["pending"], "the faults never struck a request"
