from tests.test_published import *  # noqa: F403
