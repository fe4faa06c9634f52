/* Makes the host, or a cgroup round the process, seem to have 200 MiB for the process's allocations. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int file_of(const char *format, long number) {
    int file = memfd_create("figures", 0);
    dprintf(file, format, number);
    lseek(file, 0, SEEK_SET);
    return file;
}

static long touched(void) {
    long kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status)) sscanf(line, "RssShmem: %ld", &kib);
    fclose(status);
    return kib << 10;
}

int open64(const char *path, int flags, ...) {
    const long total = 200 << 20, is_cgroup = !strcmp(getenv("SHORT"), "cgroup");
    if (!strcmp(path, "/proc/meminfo") && is_cgroup) return file_of("MemTotal: %1$ld kB\nMemAvailable: %1$ld kB\nSwapFree: 0 kB\n", 1 << 30);
    if (!strcmp(path, "/proc/meminfo")) return file_of("MemTotal: 204800 kB\nMemAvailable: %ld kB\nSwapFree: 0 kB\n", (total - touched()) >> 10);
    if (!strcmp(path, "/proc/self/cgroup")) return file_of(is_cgroup ? "0::/job/step\n" : "", 0);
    if (!strcmp(path, "/sys/fs/cgroup/job/step/memory.max")) return file_of("max\n", 0);
    if (!strcmp(path, "/sys/fs/cgroup/job/memory.max")) return file_of("%ld\n", total);
    /* Half of it is page cache, which gives way. */
    if (!strcmp(path, "/sys/fs/cgroup/job/memory.current")) return file_of("%ld\n", touched() + total / 2 < total ? touched() + total / 2 : total);
    if (!strcmp(path, "/sys/fs/cgroup/job/memory.stat"))
        return file_of("anon 0\ninactive_file %ld\n", touched() < total / 2 ? total / 2 : total - touched());
    return openat(AT_FDCWD, path, flags, 0600);
}
