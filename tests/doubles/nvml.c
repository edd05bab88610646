/* A double of libnvidia-ml.so.1 and, with -DCUDA, of the part of libcuda.so.1 that ballast uses.
 *
 * Its state is the folder $GPU_DOUBLE:
 *   gpus        a line for each GPU: its total MiB, a space, its name. A total of 0 shares the host's memory.
 *   <gpu>/<pid> the bytes that a process holds there. They are free again when the process is gone.
 *   <gpu>.xid   an Xid to report.
 *   <gpu>.lost  the GPU no longer answers.
 *   <gpu>.closed, <gpu>.mig, <gpu>.exclusive, <gpu>.unlisted
 *                it gives no handle, and CUDA skips it; is in that mode; or does not list its processes.
 *   <gpu>/<pid>.draws, <gpu>/<pid>.both
 *                the process is a graphics one, or is in both lists.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long long u64;
typedef struct { unsigned pid; u64 bytes; unsigned gpu_instance, compute_instance; } Process;

enum { OK = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, TOO_SMALL = 7, NO_DRIVER = 9, TIMEOUT = 10, LOST = 15 };
#define RESERVED (300ULL << 20)
#define MOST_PROCESSES 64
#define INDEX(handle) ((int)(long)(handle) - 1)

static FILE *state(const char *mode, const char *format, int first, int second) {
    char name[64], path[4200];
    snprintf(name, sizeof name, format, first, second);
    snprintf(path, sizeof path, "%s/%s", getenv("GPU_DOUBLE"), name);
    return fopen(path, mode);
}

static int has(const char *format, int first, int second) {
    FILE *file = state("r", format, first, second);
    return file && (fclose(file), 1);
}

static int describe(int gpu, u64 *total, char *name) {
    FILE *file = state("r", "gpus", 0, 0);
    int found = 0;
    for (int line = 0; file && line <= gpu; line++) found = fscanf(file, "%llu %90[^\n]", total, name) == 2;
    if (file) fclose(file);
    *total <<= 20;
    return found;
}

static int is_running(int pid) {
    char path[64], line[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    char *read = fgets(line, sizeof line, file);
    fclose(file);
    return read && strrchr(line, ')')[2] != 'Z';
}

static unsigned holders(int gpu, Process *processes) {
    char path[4200];
    snprintf(path, sizeof path, "%s/%d", getenv("GPU_DOUBLE"), gpu);
    DIR *folder = opendir(path);
    unsigned count = 0;
    for (struct dirent *entry; folder && count < MOST_PROCESSES && (entry = readdir(folder));) {
        int pid = atoi(entry->d_name);
        FILE *file = pid && !strchr(entry->d_name, '.') && is_running(pid) ? state("r", "%d/%d", gpu, pid) : NULL;
        Process process = {pid, 0, -1, -1};
        if (file && fscanf(file, "%llu", &process.bytes) == 1 && process.bytes) processes[count++] = process;
        if (file) fclose(file);
    }
    if (folder) closedir(folder);
    return count;
}

static int memory(int gpu, u64 *total, u64 *free) {
    char name[96];
    Process processes[MOST_PROCESSES];
    if (has("%d.lost", gpu, 0)) return LOST;
    describe(gpu, total, name);
    if (!*total) return NOT_SUPPORTED;
    u64 used = RESERVED;
    for (unsigned count = holders(gpu, processes); count--;) used += processes[count].bytes;
    *free = used < *total ? *total - used : 0;
    return OK;
}

#ifdef CUDA

static u64 allocated;
static int visible_gpu(void) { return atoi(strrchr(getenv("CUDA_VISIBLE_DEVICES"), '-') + 1); }

int cuInit(unsigned flags) { return OK; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, OK; }

static int gpu_at(int ordinal) {
    u64 total;
    char name[96];
    for (int gpu = 0; describe(gpu, &total, name); gpu++)
        if (!has("%d.closed", gpu, 0) && !ordinal--) return gpu;
    return -1;
}

int cuDeviceGetCount(int *count) {
    for (*count = 0; gpu_at(*count) >= 0;) ++*count;
    return OK;
}

int cuDeviceGetUuid(char *uuid, int ordinal) { return memset(uuid, 0, 16), uuid[15] = gpu_at(ordinal), OK; }
int cuCtxSetCurrent(void *context) { return OK; }
int cuMemGetInfo_v2(u64 *free, u64 *total) { return memory(visible_gpu(), total, free); }

int cuMemAlloc_v2(u64 *address, u64 bytes) {
    u64 free, total;
    if (cuMemGetInfo_v2(&free, &total) || bytes > free) return 2;
    FILE *file = state("w", "%d/%d", visible_gpu(), getpid());
    fprintf(file, "%llu", allocated += bytes);
    return fclose(file), OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { return cuMemAlloc_v2(NULL, 400ULL << 20); }

#else

int nvmlInitWithFlags(unsigned flags) { return getenv("GPU_DOUBLE") ? OK : NO_DRIVER; }
int nvmlShutdown(void) { return OK; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "999.99"), OK; }
int nvmlSystemGetCudaDriverVersion(int *version) { return *version = 12080, OK; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    u64 total;
    char name[96];
    for (*count = 0; describe(*count, &total, name);) ++*count;
    return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    return *handle = (void *)(index + 1L), has("%d.closed", index, 0) ? NO_PERMISSION : OK;
}

int nvmlDeviceGetMigMode(void *handle, unsigned *now, unsigned *next) {
    return *now = *next = has("%d.mig", INDEX(handle), 0), OK;
}

int nvmlDeviceGetComputeMode(void *handle, int *mode) { return *mode = 3 * has("%d.exclusive", INDEX(handle), 0), OK; }

int nvmlDeviceGetCurrentClocksThrottleReasons(void *handle, u64 *reasons) {
    return *reasons = 0x4 | 0x20 * has("%d.hot", INDEX(handle), 0), OK;
}

int nvmlDeviceGetName(void *handle, char *name, unsigned size) {
    u64 total;
    return describe(INDEX(handle), &total, name), OK;
}

int nvmlDeviceGetUUID(void *handle, char *uuid, unsigned size) {
    return snprintf(uuid, size, "GPU-00000000-0000-0000-0000-%012d", INDEX(handle)), OK;
}

int nvmlDeviceGetMemoryInfo(void *handle, struct { u64 total, free, used; } *info) {
    int code = memory(INDEX(handle), &info->total, &info->free);
    return info->used = info->total - info->free, code;
}

int nvmlDeviceGetMemoryInfo_v2(void *handle, struct { unsigned version; u64 total, reserved, free, used; } *info) {
    int code = memory(INDEX(handle), &info->total, &info->free);
    info->reserved = RESERVED;
    return info->used = info->total - info->free - RESERVED, code;
}

static int list(int gpu, int graphics, unsigned *count, Process *processes) {
    Process found[MOST_PROCESSES];
    unsigned room = *count, all = holders(gpu, found);
    if (has("%d.unlisted", gpu, 0)) return NOT_SUPPORTED;
    *count = 0;
    for (Process *each = found; each < found + all; each++)
        if (has("%d/%d.both", gpu, each->pid) || has("%d/%d.draws", gpu, each->pid) == graphics)
            found[(*count)++] = *each;
    if (*count > room) return TOO_SMALL;
    return memcpy(processes, found, *count * sizeof *found), OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, Process *processes) {
    return list(INDEX(handle), 0, count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(void *handle, unsigned *count, Process *processes) {
    return list(INDEX(handle), 1, count, processes);
}

int nvmlEventSetCreate(int **set) { return *set = calloc(1, sizeof **set), OK; }
int nvmlEventSetFree(int *set) { return free(set), OK; }
int nvmlDeviceRegisterEvents(void *handle, u64 types, int *set) { return *set = INDEX(handle), OK; }

int nvmlEventSetWait_v2(int *set, struct { void *handle; u64 type, data; } *event, unsigned timeout_ms) {
    FILE *file = state("r", "%d.xid", *set, 0);
    int found = file && fscanf(file, "%llu", &event->data) == 1;
    if (file) fclose(file);
    return found ? OK : TIMEOUT;
}

#endif
