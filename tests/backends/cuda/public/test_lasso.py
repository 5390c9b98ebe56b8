from tests.models.lasso.test_bounds import (  # noqa: F401
    test_an_exact_fit_has_exact_zeros,
    test_as_scipys_bounded_least_squares,
)
from tests.models.lasso.test_lasso import (  # noqa: F401
    test_moments_of_chunks_give_the_fit_of_the_rows,
    test_standardize_penalises_unit_columns_and_keeps_the_units,
    test_the_path_of_lars_on_the_diabetes_data,
    test_the_working_set_agrees_with_the_gram_matrix_on_mapped_features,
)
