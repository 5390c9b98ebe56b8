from tests.features.test_mapped_fits import *  # noqa: F403
