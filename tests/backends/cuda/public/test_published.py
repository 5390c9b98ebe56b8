from tests.models.linear.test_published import *  # noqa: F403
