from tests.models.linear.test_projection import *  # noqa: F403
