from tests.test_hard_data import *  # noqa: F403
