"""Each scene of the experiment once, and then its settlement."""

import pytest

from benchmarks.stop_windows import STEPS, Scene, laboratory, run, windows
from tests.settlement.captures import capture, conclude, proofs


@pytest.fixture(scope="module")
def lab():
    with laboratory() as (stack, other_url):
        yield stack, other_url


@pytest.mark.parametrize("mode", STEPS)
def test_a_cancel_in_any_window_is_classified_truly_and_settles(lab, http, tmp_path, mode):
    scenes = list(dict.fromkeys(scene for each in windows(mode).values() for scene in each))
    project, trials = run(lab[0], http, lab[1], mode, scenes, len(scenes))
    stores = project.stores()
    for trial in trials:
        assert not trial.misclassified(stores), trial.scene
        assert trial.undone(stores), trial.scene
        assert proofs(conclude(capture(project, trial.decision, tmp_path))), trial.scene
    assert project.violations() == []


def test_an_executor_that_never_reached_foundation_is_not_missed_there(lab, http, tmp_path):
    project, (trial,) = run(lab[0], http, lab[1], "executor", [Scene("lease", "hold")], 1)
    settlement = conclude(capture(project, trial.decision, tmp_path))
    assert proofs(settlement) == ["fence", "fence", "fence", "receipt"]
    assert project.stores().leases[0].holders[0]["epoch"] == 2 <= len(settlement.binding.executors)
