from tests.test_decay import *  # noqa: F403
