from tests.test_inference import *  # noqa: F403
