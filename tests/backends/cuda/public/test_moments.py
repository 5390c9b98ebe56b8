from tests.models.moments.test_moments import *  # noqa: F403
