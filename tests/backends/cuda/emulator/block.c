/* Runs a grid of CUDA blocks on the calling thread, with a coroutine for each CUDA thread.
 *
 * A thread runs until it has to wait for its warp or its block, and one warp gets as far as it can
 * before the next starts. That is the worst skew that a GPU allows, so a missing barrier shows. */
#undef _FORTIFY_SOURCE /* It forbids a longjmp to another stack. */
#include <math.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

/* The odd size spreads the stacks over the sets of the cache. */
enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = (1 << 16) + 320 };
enum fault { NO_FAULT, SPLIT_WARP, SPLIT_BLOCK, MISALIGNED, OUT_OF_BOUNDS };
enum state { READY, AT_TENSOR_CORE, AT_BARRIER, FINISHED };

typedef struct {
    jmp_buf resume;
    enum state state;
    /* What the thread has passed to a tensor core. */
    int tensor_rows;
    double left[2], right, sums[4];
} thread;

/* The special registers, in the order of retargeting.py. */
typedef struct { int x, y, z; } triple;
struct { triple thread, block_size, block, grid_size; } emulator_registers;

static thread threads[MAX_THREADS];
static int started;
static jmp_buf scheduler;
static void (*kernel)(void);
static enum fault fault;
static const uint64_t *allocations; /* Pairs of a start and an end. */
static int allocation_count;

static void pause_as(enum state state) {
    thread *self = &threads[emulator_registers.thread.x];
    self->state = state;
    if (!_setjmp(self->resume)) _longjmp(scheduler, 1);
}

static void thread_main(void) {
    for (;;) {
        pause_as(FINISHED);
        kernel();
    }
}

__attribute__((noinline)) static void start_thread(int index) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    makecontext(&context, thread_main, 0);
    emulator_registers.thread.x = index;
    if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((noinline)) static void run_thread(int index) {
    emulator_registers.thread.x = index;
    if (!_setjmp(scheduler)) _longjmp(threads[index].resume, 1);
}

void emulator_barrier(void) { pause_as(AT_BARRIER); }

void emulator_check_load(uint64_t address, int bytes) {
    static int last;
    if (address % bytes) fault = MISALIGNED, _longjmp(scheduler, 1);
    for (int tried = 0; tried < allocation_count; tried++, last++) {
        if (last >= allocation_count) last = 0;
        if (allocations[2 * last] <= address && address + bytes <= allocations[2 * last + 1]) return;
    }
    fault = OUT_OF_BOUNDS;
    _longjmp(scheduler, 1);
}

double emulator_from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

/* `operands` has a value of the left matrix per 8 rows, one of the right, and 2 sums per 8 rows. */
void emulator_tensor_product(int rows, double *operands) {
    thread *self = &threads[emulator_registers.thread.x];
    int halves = (self->tensor_rows = rows) / 8;
    for (int at = 0; at < halves; at++) self->left[at] = operands[at];
    self->right = operands[halves];
    for (int at = 0; at < 2 * halves; at++) self->sums[at] = operands[halves + 1 + at];
    pause_as(AT_TENSOR_CORE);
    for (int at = 0; at < 2 * halves; at++) operands[halves + 1 + at] = self->sums[at];
}

/* The PTX manual's layout of mma.m8n8k4 and mma.m16n8k4 for f64: A[row][k] is in thread
 * 4 * (row % 8) + k, B[k][column] in 4 * column + k, and C[row][column] in 4 * (row % 8) + column / 2. */
static void multiply_in(thread *warp) {
    for (int row = 0; row < warp->tensor_rows; row++)
        for (int column = 0; column < 8; column++) {
            double *sum = &warp[4 * (row % 8) + column / 2].sums[row / 8 * 2 + column % 2];
            for (int k = 0; k < 4; k++)
                *sum = fma(warp[4 * (row % 8) + k].left[row / 8], warp[4 * column + k].right, *sum);
        }
}

static int count_in_state(int first, int count, enum state state) {
    int found = 0;
    for (int index = first; index < first + count; index++) found += threads[index].state == state;
    return found;
}

static void wake(int first, int count) {
    for (int index = first; index < first + count; index++) threads[index].state = READY;
}

static void run_warp(int first, bool backwards) {
    for (;;) {
        for (int lane = 0; lane < WARP && !fault; lane++)
            run_thread(first + (backwards ? WARP - 1 - lane : lane));
        int multiplying = count_in_state(first, WARP, AT_TENSOR_CORE);
        if (fault || multiplying == 0) return;
        if (multiplying < WARP) fault = SPLIT_WARP;
        multiply_in(threads + first);
        wake(first, WARP);
    }
}

static void run_block(int count, bool backwards) {
    for (int waiting = count; waiting > 0 && !fault;) {
        wake(0, count);
        for (int first = 0; first < count && !fault; first += WARP)
            run_warp(backwards ? count - WARP - first : first, backwards);
        waiting = count_in_state(0, count, AT_BARRIER);
        if (!fault && waiting > 0 && waiting < count) fault = SPLIT_BLOCK;
    }
}

/* Blocks run in rising order, or with `backwards` in falling order. Their threads do each in turn. */
int emulator_launch(void (*entry)(void), void (*spoil_shared_memory)(void), int grid_x, int grid_y,
                    int count, bool backwards, const uint64_t *bounds, int bounds_count) {
    kernel = entry, fault = NO_FAULT, allocations = bounds, allocation_count = bounds_count;
    emulator_registers.grid_size = (triple){grid_x, grid_y, 1};
    emulator_registers.block_size = (triple){count, 1, 1};
    while (started < count) start_thread(started++);
    for (int64_t done = 0, blocks = (int64_t)grid_x * grid_y; done < blocks && !fault; done++) {
        int64_t block = backwards ? blocks - 1 - done : done;
        emulator_registers.block = (triple){block % grid_x, block / grid_x, 0};
        spoil_shared_memory();
        run_block(count, backwards != done % 2);
    }
    if (fault) started = 0; /* The coroutines are stuck in the middle of a kernel. */
    return fault;
}
