from tests.models.linear.test_fit import *  # noqa: F403
