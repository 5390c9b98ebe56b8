from tests.models.linear.test_decay import *  # noqa: F403
