from tests.models.cv.test_selection import *  # noqa: F403
