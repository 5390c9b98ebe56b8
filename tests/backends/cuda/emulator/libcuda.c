/* A libcuda.so.1 that hands every call to one Python function, with its name and arguments. */
#include <stdint.h>
#include <string.h>

enum { MAX_FUNCTIONS = 1024, DEINITIALIZED = 4, NOT_FOUND = 500 };

typedef uint64_t word;

int (*emulator_handler)(const char *name, const word *arguments);

static char *names[MAX_FUNCTIONS];
static int named;

/* cuLaunchKernel has the most arguments. Those past a function's own are junk, and go unused. */
#define DEFINE(number)                                                                            \
    static int function_##number(word a, word b, word c, word d, word e, word f, word g, word h, \
                                 word i, word j, word k) {                                        \
        word arguments[] = {a, b, c, d, e, f, g, h, i, j, k};                                     \
        return emulator_handler ? emulator_handler(names[number], arguments) : DEINITIALIZED;     \
    }
#define LIST(number) function_##number,

/* These count to MAX_FUNCTIONS in octal. */
#define TIMES_8(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define TIMES_64(f, n)                                                   \
    TIMES_8(f, n##0) TIMES_8(f, n##1) TIMES_8(f, n##2) TIMES_8(f, n##3) \
    TIMES_8(f, n##4) TIMES_8(f, n##5) TIMES_8(f, n##6) TIMES_8(f, n##7)
#define TIMES_512(f, n)                                                      \
    TIMES_64(f, n##0) TIMES_64(f, n##1) TIMES_64(f, n##2) TIMES_64(f, n##3) \
    TIMES_64(f, n##4) TIMES_64(f, n##5) TIMES_64(f, n##6) TIMES_64(f, n##7)
#define FOR_ALL(f) TIMES_512(f, 00) TIMES_512(f, 01)

FOR_ALL(DEFINE)
static void *const functions[MAX_FUNCTIONS] = {FOR_ALL(LIST)};

int cuGetProcAddress_v2(const char *name, void **function, int version, word flags, int *status) {
    int number = 0;
    while (number < named && strcmp(names[number], name)) number++;
    if (number == MAX_FUNCTIONS) return NOT_FOUND;
    if (number == named) names[named++] = strdup(name);
    *function = functions[number];
    if (status) *status = 0;
    return 0;
}
