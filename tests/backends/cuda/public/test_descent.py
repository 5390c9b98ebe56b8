from tests.models.descent.test_descent import *  # noqa: F403
