from tests.test_selection import *  # noqa: F403
