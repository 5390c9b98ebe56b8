from tests.models.linear.test_loss import *  # noqa: F403
