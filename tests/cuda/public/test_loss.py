from tests.test_loss import *  # noqa: F403
