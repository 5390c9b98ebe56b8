from tests.test_moments import *  # noqa: F403
