/* Every function of library.h, on buffers of exactly the sizes that it documents. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "plain_blas.h"
#include "tiles.h"

static fastreg_host host;
static int failures;

static void check(bool holds, const char *text, int line) {
    if (!holds && failures++ < 20) fprintf(stderr, "line %d: %s\n", line, text);
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CHECK_NEAR(found, expected) CHECK(fabs((found) - (expected)) <= 1e-9 * (1 + fabs(expected)))

/* Buffers live until the end of their test. */
static void *buffers[128];
static int buffer_count;

static void *new_bytes(int64_t count) { return buffers[buffer_count++] = calloc((size_t)count, 1); }
static double *new_doubles(int64_t count) { return new_bytes(count * 8); }

static void free_buffers(void) {
    while (buffer_count > 0) free(buffers[--buffer_count]);
}

typedef enum { BY_ROWS, BY_COLUMNS, REVERSED, LAYOUTS } layout;

static const int64_t CELL_BYTES[] = {8, 4, 1, 2, 4, 8, 1, 2, 4, 8, 1};

#define STORE(type) memcpy(address, &(type){(type)value}, sizeof(type)); break

static void store(fastreg_type type, char *address, double value) {
    switch (type) {
    case FASTREG_FLOAT64: STORE(double);
    case FASTREG_FLOAT32: STORE(float);
    case FASTREG_INT16: case FASTREG_UINT16: STORE(int16_t);
    case FASTREG_INT32: case FASTREG_UINT32: STORE(int32_t);
    case FASTREG_INT64: case FASTREG_UINT64: STORE(int64_t);
    default: STORE(int8_t);
    }
}

/* Copy row-major values to memory that is deliberately not aligned. */
static fastreg_matrix matrix_of(const double *values, int64_t m, int64_t n, fastreg_type type,
                                layout order) {
    int64_t bytes = CELL_BYTES[type];
    int64_t down = order == BY_COLUMNS ? bytes : n * bytes;
    int64_t across = order == BY_COLUMNS ? m * bytes : bytes;
    char *cells = (char *)new_bytes(m * n * bytes + 1) + 1;
    if (order == REVERSED) {
        cells += (m * n - 1) * bytes;
        down = -down;
        across = -across;
    }
    for (int64_t at = 0; at < m * n; at++)
        store(type, cells + at / n * down + at % n * across, values[at]);
    return (fastreg_matrix){cells, type, n, down, across};
}

/* Zeros and ones, with target k exactly the design times the (n + 1) x p parameters. */
typedef struct {
    int64_t m, n, p;
    double *x, *y, *weights, *parameters;
    fastreg_rows rows;
    fastreg_frame scaling;
    bool is_dependent;
} problem;

static problem new_problem(int64_t m, int64_t n, int64_t p, fastreg_type type, layout order) {
    problem made = {m, n, p, new_doubles(m * n), new_doubles(m * p), new_doubles(m),
                    .parameters = new_doubles((n + 1) * p)};
    for (int64_t at = 0; at < (n + 1) * p; at++) made.parameters[at] = (double)(at % 7 - 3);
    for (int64_t at = 0; at < m * n; at++) made.x[at] = rand() / 64 % 2;
    for (int64_t i = 0; i < m; i++) {
        made.weights[i] = order == BY_ROWS ? 1 : (double)(i % 3 * (i % 3));
        for (int64_t j = 0; j <= n; j++)
            for (int64_t k = 0; k < p; k++)
                made.y[i * p + k] += made.parameters[j * p + k] * (j < n ? made.x[i * n + j] : 1);
    }
    made.rows = (fastreg_rows){m, matrix_of(made.x, m, n, type, order),
                               .y = matrix_of(made.y, m, p, FASTREG_FLOAT64, order)};
    if (order != BY_ROWS) made.rows.weights = matrix_of(made.weights, m, 1, FASTREG_INT8, order);
    double *ones = new_doubles(n + 1 + p);
    for (int64_t column = 0; column < n + 1 + p; column++) ones[column] = 1;
    made.scaling = (fastreg_frame){new_doubles(n + 1 + p), ones, 1.0};
    return made;
}

static double cell(const problem *given, int64_t row, int64_t column) {
    int64_t n = given->n;
    if (column == n) return 1;
    return column < n ? given->x[row * n + column] : given->y[row * given->p + column - n - 1];
}

static double product(const problem *given, int64_t column, int64_t other) {
    double sum = 0;
    for (int64_t row = 0; row < given->m; row++)
        sum += given->weights[row] * cell(given, row, column) * cell(given, row, other);
    return sum;
}

/* Compare the sums of the columns from `first` on. Whole numbers make them exact. */
static void check_sums(const problem *given, int64_t first, const double *sums) {
    int64_t n = given->n;
    for (int64_t column = first; column < n + 1 + given->p; column++)
        for (int64_t other = 0; other <= column && other <= n + 1; other++) {
            double expected = product(given, column, other > n ? column : other);
            CHECK(sums[(column - first) * (n + 2) + other] == expected);
        }
}

static void test_passes(problem given) {
    int64_t m = given.m, n = given.n, p = given.p, size = (n + 1 + p) * (n + 2), counted;
    const fastreg_rows *rows = &given.rows;
    double *plain = new_doubles(size), *extended = new_doubles(2 * size);
    CHECK(fastreg_moments(&host, rows, &given.scaling, plain, &counted) == FASTREG_OK);
    CHECK(counted == (rows->weights.columns ? m - (m + 2) / 3 : m));
    check_sums(&given, 0, plain);
    CHECK(fastreg_extended_moments(&host, rows, &given.scaling, extended, &counted) == FASTREG_OK);
    check_sums(&given, 0, extended);

    /* With parameters of zero, the residuals are the targets. */
    double weight, *zeros = new_doubles(2 * (n + 1) * p), *sums = new_doubles(p * (n + 2));
    CHECK(fastreg_residual(&host, rows, &given.scaling, zeros, true, sums, &weight) == FASTREG_OK);
    CHECK(weight == plain[n * (n + 2) + n]);
    check_sums(&given, n + 1, sums);
    int64_t *targets = new_bytes(8 * p);
    for (int64_t k = 0; k < p; k++) targets[k] = k;
    sums = new_doubles(2 * p * (n + 2));
    CHECK(!fastreg_compensated_residual(&host, rows, &given.scaling, zeros, targets, p, sums));
    check_sums(&given, n + 1, sums);

    bool finite;
    float *out = new_bytes(4 * m * p);
    fastreg_rows only_x = {m, .x = rows->x};
    CHECK(!fastreg_predict(&host, &only_x, &given.scaling, given.parameters, p, out, true,
                           &finite));
    for (int64_t at = 0; at < m * p; at++) CHECK(finite && out[at] == given.y[at]);
    free_buffers();
}

/* One batch of all rows, from zero and with a gain of 1, steps to the sums of the targets. */
static void test_descend(problem given) {
    int64_t m = given.m, design = given.n + 1, size = given.p * design, *order = new_bytes(8 * m);
    bool *ends_batch = new_bytes(m);
    double *rule = new_doubles(3 * size), *state = new_doubles(3 * size);
    for (int64_t at = 0; at < m; at++) order[at] = m - 1 - at;
    for (int64_t at = 0; at < size; at++) rule[at] = 1;
    ends_batch[m - 1] = true;
    CHECK(!fastreg_descend(&given.rows, &given.scaling, m, order, ends_batch, rule, state));
    for (int64_t at = 0; at < size; at++) {
        double expected = product(&given, design + at / design, at % design);
        CHECK(state[at] == expected && state[size + at] == 0 && state[2 * size + at] == expected);
    }
    free_buffers();
}

static fastreg_report fit(const problem *given, double alpha, double *table) {
    fastreg_options options = {&alpha, 0, true, true, 0x1p-50};
    int64_t width = given->n + 1 + given->p;
    if (alpha > 0) return fastreg_fit(&host, &given->rows, &options, new_doubles(width), table);
    double *kept = new_doubles(width * (given->n + 3));
    return fastreg_fit_and_keep(&host, &given->rows, &options, new_doubles(width), table, kept);
}

static void test_fit(problem given) {
    int64_t n = given.n, p = given.p;
    double *table = new_doubles((n + FASTREG_EXTRA_ROWS) * p);
    CHECK(fit(&given, 0, table).status == FASTREG_OK);
    for (int64_t at = 0; at < n * p; at++) CHECK_NEAR(table[at], given.parameters[at]);
    for (int64_t k = 0; k < p; k++) {
        CHECK_NEAR(table[(n + FASTREG_INTERCEPT) * p + k], given.parameters[n * p + k]);
        CHECK_NEAR(table[(n + FASTREG_R2) * p + k], 1.0);
    }

    int64_t *columns = new_bytes(8 * (n + 1));
    for (int64_t j = 0; j <= n; j++) columns[j] = j;
    double *found = new_doubles(2 * p * (n + 1)), *minima = new_doubles(2 * p);
    CHECK(!fastreg_rotate(&host, &given.rows, &given.scaling, columns, n + 1, new_doubles(n + 1),
                          found, minima));
    for (int64_t at = 0; at < (n + 1) * p; at++)
        CHECK_NEAR(found[at % p * (n + 1) + at / p], given.parameters[at]);
    free_buffers();
}

static void test_ridge_and_refusals(void) {
    double x[] = {-1, 0, 1}, y[] = {98, 100, 102}, table[1 + FASTREG_EXTRA_ROWS];
    problem given = {3, 1, 1, .rows = {3, {x, FASTREG_FLOAT64, 1, 8, 8},
                                       .y = {y, FASTREG_FLOAT64, 1, 8, 8}}};
    CHECK(fit(&given, 2, table).status == FASTREG_OK);
    CHECK(table[0] == 1 && table[1 + FASTREG_INTERCEPT] == 100);
    for (int bad = 0; bad < 3; bad++) {
        x[0] = (double[]){NAN, INFINITY, 1e300}[bad];
        CHECK(fit(&given, 0, table).status == FASTREG_HARD);
    }
    x[0] = x[1] = x[2];
    CHECK(fit(&given, 0, table).status == FASTREG_HARD);
    given.rows.x.columns = INT32_MAX;
    if (host.integer_bytes == 4) CHECK(fit(&given, 0, table).status == FASTREG_TOO_LARGE);
    free_buffers();
}

static int always(void) { return 1; }

static void test_interrupt(void) {
    problem given = new_problem(1, 30, 1, FASTREG_FLOAT64, BY_ROWS);
    given.rows.count = INT64_C(1) << 40;
    given.rows.x.row_stride = given.rows.y.row_stride = 0;
    host.interrupted = always;
    CHECK(fit(&given, 0, new_doubles(30 + FASTREG_EXTRA_ROWS)).status == FASTREG_INTERRUPTED);
    host.interrupted = NULL;
    free_buffers();
}

static void test_extended_algebra(void) {
    /* The rows (1, 1), (1, 1 + 2^-40) and twice the first: plain products would show rank 1. */
    double rows[12] = {1, 1, 1, 1 + 0x1p-40, 2, 2}, gram[18], lower[18] = {0};
    double noise[3] = {1e-14, 1e-14, 1e-14}, none[3] = {0};
    int64_t order[3], rank;
    CHECK(fastreg_extended_products(&host, 3, 3, 2, rows, rows, gram) == FASTREG_OK);
    CHECK(gram[4] == 2 + 0x1p-39 && gram[9 + 4] == 0x1p-80);
    CHECK(!fastreg_extended_cholesky(&host, 3, gram, noise, none, lower, order, &rank));
    CHECK(rank == 2 && order[0] == 2 && order[1] == 1);

    double factor[8] = {2, 0, 1, 3}, rhs[4] = {8, 22};
    CHECK(fastreg_extended_solve(&host, 2, factor, 1, rhs) == FASTREG_OK);
    CHECK(rhs[0] == 1 && rhs[1] == 2);
}

static void test_shuffle(void) {
    int64_t order[4] = {0, 1, 2, 3};
    double fractions[4] = {0.9, 0, 1 - 0x1p-53, 0.3};
    fastreg_shuffle(order, 0, 2, fractions);
    fastreg_shuffle(order, 2, 2, fractions + 2);
    CHECK(order[0] == 1 && order[1] == 3 && order[2] == 2 && order[3] == 0);
}

static void test_ridge_path_and_weights(void) {
    double xx[4] = {2, 0, 0, 4}, xy[2] = {6, 12}, penalties[2] = {1, 2}, alphas[2] = {0, 1}, out[4];
    CHECK(fastreg_ridge_path(2, 1, xx, xy, penalties, 2, alphas, out) == FASTREG_OK);
    for (int at = 0; at < 4; at++) CHECK_NEAR(out[at], at % 2 ? 2.0 : 3.0);
    problem given = new_problem(6, 1, 1, FASTREG_FLOAT64, BY_COLUMNS);
    CHECK_NEAR(fastreg_log_weight(&given.rows), log(16));
    free_buffers();
}

static void test_merge(void) {
    /* The rows (x, y) = (0, 1) and (2, 5), each about itself. */
    double sums[18] = {[4] = 1}, shifts[2][3] = {{0, 0, 1}, {2, 0, 5}};
    double total[18], shift[3], error_scale[3];
    fastreg_chunk chunks[2] = {{sums, shifts[0], NULL, 0x1p-53}, {sums, shifts[1], sums, 0x1p-106}};
    CHECK(fastreg_merge(1, 3, chunks, false, total, shift, error_scale) == 0x1p-53);
    CHECK(shift[0] == 1 && shift[2] == 3 && total[0] == 2 && total[6] == 4 && total[8] == 8);

    double half[18], half_scale[3];
    fastreg_reweight(1, 3, &(fastreg_chunk){total, shift, NULL, 0x1p-106}, 0.5, half, half_scale);
    CHECK(half[0] == 1 && half[4] == 1 && half[8] == 4);

    /* Beside the row (2, 5), those two have faded. */
    fastreg_reweight(1, 3, &(fastreg_chunk){total, shift, NULL, 0x1p-53}, 1e-200, half, half_scale);
    chunks[0] = (fastreg_chunk){half, shift, half_scale, 0x1p-53};
    double mean[3];
    CHECK(fastreg_merge(1, 3, chunks, true, total, mean, error_scale) == 0x1p-106);
    CHECK(mean[0] == 2 && mean[2] == 5 && total[0] == 0 && total[6] == 0 && total[4] == 1);
}

/* Fit in two calls, and check the items that have a full set of rows. The fits are exact, so they
 * take both precisions. */
static void check_many(const problem *given, fastreg_many job) {
    int64_t n = given->n, p = given->p, count = job.count, checked = 0;
    job.rows = given->rows;
    job.options = (fastreg_options){new_doubles(1), 0, true, false, 0};
    job.least_rows = 40, job.most_rows = given->m;
    job.coef = new_doubles(count * n * p), job.errors = new_doubles(count * n * p);
    job.origins = new_doubles(count * n), job.scalars = new_doubles(FASTREG_SCALARS * count * p);
    job.counts = new_bytes(FASTREG_COUNTS * count * 8);
    job.is_untestable = new_bytes(count * (1 + n) * p);
    CHECK(!fastreg_fit_many(&job, 0, count / 2) && !fastreg_fit_many(&job, count / 2, count));
    for (int64_t item = 0; item < count; item++) {
        bool is_short = job.counts[FASTREG_USED_ROWS * count + item] < job.least_rows;
        int64_t solved = given->is_dependent ? FASTREG_FIT_RANK_DEFICIENT : FASTREG_FIT_OK;
        CHECK(job.counts[item] == (is_short ? FASTREG_FIT_TOO_FEW_ROWS : solved));
        if (is_short) continue;
        checked++;
        for (int64_t at = 0; at < n * p; at++)
            CHECK_NEAR(job.coef[item * n * p + at], given->parameters[at]);
    }
    CHECK(checked > count / 3);
}

static fastreg_many windows_of(int64_t count, int64_t window) {
    int64_t *times = new_bytes(count * 8), *starts = new_bytes(count * 8);
    for (int64_t place = 0; place < count; place++) times[place] = INT64_MIN + 3 * place;
    fastreg_limit_to_ticks(times, count, 3 * (uint64_t)window, starts);
    CHECK(starts[count - 1] == count - window);
    return (fastreg_many){.count = count, .window = window, .starts = starts};
}

static void test_many(problem given) {
    int64_t m = given.m, *keys = new_bytes(4 * m * 8), *codes = keys + m, *order = codes + m;
    int64_t *firsts = order + m, starts[2] = {0, m / 2}, stops[2] = {m / 2, m};
    for (int64_t row = 0; row < m; row++) keys[row] = 7 - row % 2;
    CHECK(fastreg_number_keys(keys, 8, m, codes, firsts) == 2 && firsts[1] == 1);
    fastreg_list_rows(codes, m, (int64_t[]){0, m / 2}, order);
    check_many(&given, (fastreg_many){.count = 5});
    check_many(&given, (fastreg_many){.count = 2, .starts = starts, stops, order});
    check_many(&given, (fastreg_many){.count = 5, .covariance = FASTREG_HC0, .lags = -1});
    check_many(&given, (fastreg_many){.count = 2, .starts = starts, stops, order,
                                      .covariance = FASTREG_HC1, .lags = 150});
    check_many(&given, windows_of(m, 70));

    /* Two interleaved groups, whose weights decay. */
    int64_t *group_starts = new_bytes(m * 8);
    double *clock = new_doubles(2 * m);
    for (int64_t place = 0; place < m; place++)
        group_starts[place] = place < m / 2 ? 0 : m / 2, clock[place] = (double)place / 32;
    fastreg_limit_to_span(clock, m, 2.5, group_starts);
    CHECK(group_starts[90] == 11 && group_starts[m / 2 + 9] == m / 2);
    check_many(&given, (fastreg_many){.count = m, .window = 80, .starts = group_starts,
                                      .order = order, .clock = clock});
    free_buffers();
}

static void test_sparse(void) {
    /* The rows (0, 2), (1, 0) and (0, 0), with y = 1 + x0 + 3 x1. The second column is shifted. */
    double values[] = {2, 1}, y[] = {7, 2, 1}, shift[] = {0, 1, 0, 0}, scale[] = {1, 1, 1, 1};
    double parameters[6] = {1, 3, 4}, fitted[3];
    int32_t starts[] = {0, 1, 2, 2}, indices[] = {1, 0};
    fastreg_rows rows = {3, {values, FASTREG_FLOAT64, 2, 8, 0}, .y = {y, FASTREG_FLOAT64, 1, 8, 8}};
    fastreg_sparse job = {rows, {shift, scale, 1}, starts, indices, false};
    for (int words = 2; words <= 3; words++) {
        double *part = new_doubles(3 * 16), *sums = new_doubles(32), tally[3] = {0};
        CHECK(!fastreg_sparse_moments(&job, words, part, tally, NULL) && tally[0] == 3);
        fastreg_collect(4, 2, 3, words, part, sums);
        CHECK(sums[4] == -1 && sums[5] == 3 && sums[13] == 4 && sums[15] == 54);
        /* Only the products with the second column are added again. */
        CHECK(!fastreg_sparse_moments(&job, words, part, tally, (bool[]){true, false, true, true}));
        fastreg_collect(4, 2, 3, words, part, sums);
        CHECK(sums[4] == -2 && sums[5] == 6 && sums[13] == 8 && sums[15] == 54 && tally[0] == 6);
        int64_t none = -1;
        CHECK(!fastreg_sparse_residual(&job, words, part, tally, parameters, &none, 1, true));
        CHECK(part[3 * words] == 54);
    }
    CHECK(!fastreg_sparse_predict(&job, parameters, 1, fitted) && fitted[0] == 7);
    double forms[6], matrix[] = {4, 1, 0, 1, 1, 0, 0, 0, 1};
    CHECK(!fastreg_sparse_forms(&job, matrix, forms) && forms[2] == 4 && forms[3] == 16);
    double rule[9] = {1, 1, 1}, state[9] = {0}, moved[2] = {0};
    bool ends[] = {false, true};
    CHECK(!fastreg_sparse_descend(&job, moved, 2, (int64_t[]){1, 2}, ends, rule, state));
    CHECK(state[0] == 2 && state[1] == -3 && state[2] == 3);
    indices[0] = 2;
    CHECK(fastreg_sparse_predict(&job, parameters, 1, fitted) == FASTREG_HARD);
    free_buffers();
}

static void test_fit_words(void) {
    double x[] = {0, 1, 2}, y[] = {1, 3, 5}, alpha = 0, out[3];
    int64_t words[] = {3, (intptr_t)x, 0, 1, 8, 8, (intptr_t)y, 0, 1, 8, 8, 0, 0, 0, 0, 0,
                       (intptr_t)&alpha, (intptr_t)out};
    CHECK(fastreg_fit_words(words, 1) == FASTREG_FIT_OK && out[0] == 2 && out[1] == 1);
}

/* With its last column a copy of the first, the two share that one's coefficient equally. */
static void test_any_rank(int64_t m, int64_t n, fastreg_type type, layout order) {
    problem given = new_problem(m, n, 2, type, order);
    for (int64_t row = 0; row < m; row++) {
        given.x[row * n + n - 1] = given.x[row * n] = row % 2;
        given.y[2 * row] = given.y[2 * row + 1] = 4 * given.x[row * n] + 1;
    }
    given.rows.x = matrix_of(given.x, m, n, type, order);
    given.rows.y = matrix_of(given.y, m, 2, FASTREG_FLOAT64, order);
    double *origin = new_doubles(n + 3), *table = new_doubles((n + FASTREG_EXTRA_ROWS) * 2);
    bool *is_aliased = new_bytes(n);
    int64_t rank;
    fastreg_options options = {(double[]){1, 0}, 1, true, false, 0};
    double *kept = new_doubles((n + 3) * (2 * n + 5));
    fastreg_report report =
        fastreg_fit_any_rank(&host, &given.rows, kept, &options, origin, table, is_aliased, &rank);
    CHECK(report.status == FASTREG_OK && rank < n && is_aliased[0] && is_aliased[n - 1]);
    CHECK_NEAR(table[0], table[2 * n - 2]);
    CHECK_NEAR(table[1], table[2 * n - 1]);
    CHECK(table[2 * (n + FASTREG_RSS) + 1] == 0 && (m < n || table[1] == 2));
    double first = table[0];
    fastreg_chunk sums = {kept, kept + 2 * (n + 3) * (n + 2), NULL, 0x1p-106};
    report = fastreg_solve_any_rank(&host, n, 2, &sums, m, &options, origin, table, is_aliased,
                                    &rank);
    CHECK(report.status == FASTREG_OK && rank < n && table[0] == first);
    if (m > n) {
        given.is_dependent = true;
        for (int64_t at = 0; at < 2 * n; at++) given.parameters[at] = at / 2 % (n - 1) ? 0 : 2;
        check_many(&given, windows_of(m, m - 20));
    }
    free_buffers();
}

/* One huge row leaves the factor so few digits that a small fit is refined. */
static void test_huge_row(bool fit_intercept) {
    enum { M = 40, N = 3 };
    problem given = new_problem(M, N, 1, FASTREG_FLOAT64, 0);
    for (int64_t j = 0; j < N; j++) given.x[N + j] = 1e9;
    for (int64_t row = 0; row < M; row++) given.y[row] = given.x[row * N + 1];
    given.rows.x = matrix_of(given.x, M, N, FASTREG_FLOAT64, 0);
    given.rows.y = matrix_of(given.y, M, 1, FASTREG_FLOAT64, 0);
    double *table = new_doubles(N + FASTREG_EXTRA_ROWS);
    fastreg_options options = {(double[]){0}, 0, fit_intercept, false, 0};
    int64_t rank;
    fastreg_report report =
        fastreg_fit_any_rank(&host, &given.rows, new_doubles((N + 2) * (2 * N + 5)), &options,
                             new_doubles(N + 2), table, new_bytes(N), &rank);
    CHECK(report.status == FASTREG_OK && report.refined && rank == N && table[1] == 1);
    free_buffers();
}

static void test_many_keys(void) {
    enum { COUNT = 3000, SIZE = 11 };
    char *keys = new_bytes(COUNT * SIZE);
    int64_t *codes = new_bytes(COUNT * 8), *firsts = new_bytes(COUNT * 8);
    for (int row = 0; row < COUNT; row++) snprintf(keys + row * SIZE, SIZE, "%10d", row % 2000);
    CHECK(fastreg_number_keys(keys, SIZE, COUNT, codes, firsts) == 2000 && codes[2999] == 999);
    free_buffers();
}

/* The other tests reach only the widest vectors that this CPU has. */
static void test_short_vectors(void) {
    for (int64_t n = 1, rows = 3; n < 9; n++, rows += 5) {
        view a = {new_doubles(n * rows), rows, false}, c = {new_doubles(n * n), n, true};
        for (int64_t at = 0; at < n * rows; at++) a.cells[at] = (double)(at * at % 11);
        fastreg_add_narrow_gram_256(n, rows, a, c);
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j < n; j++) {
                double expected = 0;
                for (int64_t row = 0; j <= i && row < rows; row++)
                    expected += *cell_at(a, row, i) * *cell_at(a, row, j);
                CHECK(*cell_at(c, i, j) == expected);
            }
        free_buffers();
    }
}

/* The factor of min(i, j) + 1 is all ones. */
static void test_cholesky(int64_t n, bool in_short_vectors) {
    double *lower = new_doubles(n * n);
    for (int64_t at = 0; at < n * n; at++) lower[at] = at % n <= at / n ? at % n + 1 : NAN;
    CHECK(in_short_vectors ? fastreg_serial_cholesky_256(n, lower)
                           : fastreg_cholesky(&host, n, lower) == FASTREG_OK);
    for (int64_t at = 0; at < n * n; at++)
        CHECK(at % n <= at / n ? lower[at] == 1 : isnan(lower[at]));
    free_buffers();
}

int main(void) {
    host = plain_host();
    for (layout order = 0; order < LAYOUTS; order++) {
        for (fastreg_type type = 0; type <= FASTREG_BOOL; type++) {
            test_passes(new_problem(2, 1, 1, type, order));
            test_passes(new_problem(257, 9, 3, type, order));
            test_descend(new_problem(20, 2 + type, 2, type, order));
            test_fit(new_problem(90, 4, 2, type, order));
            test_many(new_problem(200, 1 + type % 5, 1 + type % 3, type, order));
        }
        test_any_rank(5, 12, FASTREG_FLOAT32, order);
        test_any_rank(600, 4, FASTREG_INT16, order);
        test_passes(new_problem(2100, 3, 1, FASTREG_FLOAT64, order));
    }
    test_fit(new_problem(700, 270, 60, FASTREG_FLOAT32, BY_ROWS));
    for (int64_t n = 1; n < 110; n++) test_cholesky(n, n % 2);
    test_cholesky(300, false); /* By the host, in several panels. */
    test_ridge_and_refusals();
    test_ridge_path_and_weights();
    test_short_vectors();
    test_merge();
    test_huge_row(true);
    test_huge_row(false);
    test_many_keys();
    test_sparse();
    test_fit_words();
    test_interrupt();
    test_shuffle();
    test_extended_algebra();
    printf("%d failures with %d-byte integers\n", failures, host.integer_bytes);
    return failures != 0;
}
