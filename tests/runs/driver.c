/* A stand-in for libcuda. STAND_IN_GPUS lists compute capabilities, such as "90 80". With OWN_GPU_BY set to a
   variable's name, the process has one GPU of its own, as under a scheduler that binds GPUs to ranks. */
#include <stdio.h>
#include <stdlib.h>

static int capabilities[8], count;

int cuInit(unsigned flags) {
    char *rest = getenv("STAND_IN_GPUS");
    while (rest && *rest && count < 8) capabilities[count++] = strtol(rest, &rest, 10);
    return count ? 0 : 100;
}
int cuDeviceGetCount(int *out) { *out = count; return 0; }
int cuDeviceGet(int *out, int ordinal) { *out = ordinal; return 0; }
int cuDeviceGetName(char *out, int size, int device) { snprintf(out, size, "Stand-in"); return 0; }
int cuDeviceGetUuid(char *out, int device) {
    char *by = getenv("OWN_GPU_BY");
    snprintf(out, 16, "%d %s", device, by ? getenv(by) : "");
    return 0;
}
int cuDeviceGetAttribute(int *out, int attribute, int device) {
    switch (attribute) {
    case 16: *out = 132; return 0;
    case 75: *out = capabilities[device] / 10; return 0;
    case 76: *out = capabilities[device] % 10; return 0;
    case 97: *out = 232448; return 0;
    default: return 1;
    }
}
