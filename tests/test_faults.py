"""A short fault campaign. `make faults` runs the long one."""

import pytest

from benchmarks.faults import campaign, make_jobs


@pytest.mark.slow
def test_killed_interrupted_and_damaged_runs_end_with_identical_output(tmp_path):
    survived = campaign(make_jobs(tmp_path, ["synth", "paint"]), kills=6, seed=1)
    assert survived["SIGKILL of a driver"] + survived["SIGKILL of a worker"] == 6
    assert min(survived["SIGKILL of a driver"], survived["SIGKILL of a worker"]) > 0
    assert survived["Ctrl-C"] == survived["missing chunk"] == survived["corrupt chunk"] == 2
