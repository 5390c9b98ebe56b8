from tests.test_missing import *  # noqa: F403
