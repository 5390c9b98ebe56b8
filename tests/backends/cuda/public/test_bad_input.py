from tests.data.test_bad_input import *  # noqa: F403
