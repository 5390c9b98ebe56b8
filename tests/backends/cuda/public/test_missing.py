from tests.data.test_missing import *  # noqa: F403
