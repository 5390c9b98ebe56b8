from tests.test_fit import *  # noqa: F403
