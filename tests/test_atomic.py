import errno
import resource

import numpy as np
import pytest

from galscale.atomic import atomic


@pytest.mark.parametrize("save", [np.save, np.savez])
@pytest.mark.parametrize("count", [300, 100_000])
def test_a_write_that_runs_out_of_room_says_why_and_leaves_nothing(tmp_path, save, count):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as raised, atomic(tmp_path / "array") as stream:
            save(stream, np.ones(count))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    assert not list(tmp_path.iterdir())
