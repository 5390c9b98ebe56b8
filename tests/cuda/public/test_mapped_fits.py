from tests.test_mapped_fits import *  # noqa: F403
