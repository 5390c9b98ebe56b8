/* The sum of the logarithms of the weights, as the logarithm of their product. */
#include <math.h>

#include "blocks.h"

double fastreg_log_weight(const fastreg_rows *rows) {
    const fastreg_matrix *weights = &rows->weights;
    double product = 1;
    int64_t exponents = 0;
    for (int64_t row = 0; weights->columns > 0 && row < rows->count; row++) {
        double weight = fastreg_read(weights, row, 0), next = product * (weight > 0 ? weight : 1);
        if (!(next > 0x1p-500 && next < 0x1p500)) {
            int own_exponent = 0, product_exponent = 0;
            next = frexp(weight, &own_exponent) * frexp(product, &product_exponent);
            exponents += own_exponent + product_exponent;
        }
        product = next;
    }
    return log(product) + log(2.0) * (double)exponents;
}
