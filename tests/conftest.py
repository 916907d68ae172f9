import os

import numpy as np
import pytest
from hypothesis import settings

from asv_benchmarks.problems import real_data

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data():
    if "FASTELM_DATA" not in os.environ:
        pytest.skip("FASTELM_DATA does not name a folder of data sets")
    return real_data
