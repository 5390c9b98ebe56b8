from tests.models.inference.test_inference import *  # noqa: F403
