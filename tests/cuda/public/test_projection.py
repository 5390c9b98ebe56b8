from tests.test_projection import *  # noqa: F403
