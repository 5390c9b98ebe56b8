from tests.linalg.test_hard_data import *  # noqa: F403
