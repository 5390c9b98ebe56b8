from tests.test_bad_input import *  # noqa: F403
