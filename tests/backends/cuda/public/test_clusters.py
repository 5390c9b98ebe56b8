from tests.models.inference.test_clusters import test_against_statsmodels  # noqa: F401
