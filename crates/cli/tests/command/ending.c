/* Does what its arguments say, in order, and then returns 0. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <level_zero/ze_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static ze_context_handle_t destroyed;
static int errs_in_destructor;

static void err(void) { zeContextDestroy(destroyed); }
static void handler(void) { printf("handler "); }

__attribute__((destructor)) static void destructor(void) {
    if (errs_in_destructor) err();
    printf("destructor");
}

int main(int argc, char **argv) {
    ze_driver_handle_t driver;
    atexit(handler);
    printf("main ");
    if (zeInit(0) || zeDriverGet(&(uint32_t){1}, &driver) || zeContextCreate(driver, &(ze_context_desc_t){0}, &destroyed) ||
        zeContextDestroy(destroyed)) {
        return 3;
    }
    for (int i = 1, status; i < argc; i++) {
        const char *step = argv[i];
        if (!strcmp(step, "err")) err();
        if (!strcmp(step, "err-in-handler")) atexit(err);
        if (!strcmp(step, "err-in-destructor")) errs_in_destructor = 1;
        if (!strcmp(step, "clearenv")) clearenv();
        if (!strcmp(step, "_exit")) _exit(0);
        if (!strcmp(step, "_Exit")) _Exit(0);
        if (!strcmp(step, "quick_exit")) quick_exit(0);
        if (!strcmp(step, "exit-7")) exit(7);
        if (!strcmp(step, "close")) for (int fd = 3; fd < 256; fd++) close(fd);
        if (!strcmp(step, "no-stdio")) for (int fd = 0; fd < 3; fd++) if (fcntl(fd, F_GETFD) >= 0) return 4;
        if (!strcmp(step, "fork")) {
            if (fork() == 0) _exit(0);
            if (wait(&status) < 0 || status) return 5;
        }
    }
}
