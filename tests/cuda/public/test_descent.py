from tests.test_descent import *  # noqa: F403
