from tests.features.test_features import *  # noqa: F403
