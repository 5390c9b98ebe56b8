/* A libcuda.so.1 that poses as an H100 and does nothing, so that a call's time is all the host's.
 * Every download gets the end of `reply`. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { PROCESSORS = 16, CAPABILITY_MAJOR = 75, FP64_RATIO = 87, MEMORY_POOLS = 115 };

double reply[1 << 16];
int64_t downloads, launches;
int processors = 132;

static int nothing(void) { return 0; }
static int give_zero(int *out) { return *out = 0; }
static int give_one(int *out) { return *out = 1, 0; }
static int give_handle(uint64_t *out) { return *out = 1 << 20, 0; }
static int give_version(int *out) { return *out = 13000, 0; }
static int give_name(char *out) { return strcpy(out, "Idle H100"), 0; }
static int launch(void) { return launches++, 0; }

static int give_attribute(int *out, int which) {
    *out = which == PROCESSORS         ? processors
           : which == CAPABILITY_MAJOR ? 9
           : which == FP64_RATIO       ? 2
                                       : which == MEMORY_POOLS;
    return 0;
}

static int download(void *out, uint64_t address, size_t size) {
    (void)address, downloads++;
    if (size <= sizeof reply) memcpy(out, (char *)reply + sizeof reply - size, size);
    return 0;
}

static const struct {
    const char *name;
    void *function;
} functions[] = {
    {"cuCtxGetCurrent", give_handle},
    {"cuCtxGetDevice", give_zero},
    {"cuDeviceGet", give_zero},
    {"cuDeviceGetAttribute", give_attribute},
    {"cuDeviceGetCount", give_one},
    {"cuDeviceGetName", give_name},
    {"cuDevicePrimaryCtxRetain", give_handle},
    {"cuDriverGetVersion", give_version},
    {"cuLaunchKernel", launch},
    {"cuMemAllocFromPoolAsync", give_handle},
    {"cuMemcpyDtoH", download},
    {"cuMemPoolCreate", give_handle},
    {"cuModuleGetFunction", give_handle},
    {"cuModuleLoadData", give_handle},
    {"cuOccupancyMaxActiveBlocksPerMultiprocessor", give_one},
    {"cuPointerGetAttribute", give_zero},
};

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *status) {
    (void)version, (void)flags;
    *function = nothing;
    for (size_t at = 0; at < sizeof functions / sizeof *functions; at++)
        if (!strcmp(name, functions[at].name)) *function = functions[at].function;
    if (status) *status = 0;
    return 0;
}
