from tests.test_features import *  # noqa: F403
