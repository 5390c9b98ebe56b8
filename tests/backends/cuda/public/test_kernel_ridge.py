from tests.models.kernel.test_kernel_ridge import *  # noqa: F403
