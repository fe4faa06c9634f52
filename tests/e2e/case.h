/* A program of named cases, in C or C++. Each run of a case is a process in an empty folder.
 *
 *     CASE(name) { ... }
 *     CASE(name, "on=aurora ZE_AFFINITY_MASK=1", "on=laptop via=loader") { ... }
 *
 * CASE starts its line. Each string is one run, and holds settings:
 *
 *     on=PRESET     the topology
 *     via=WAY       preload (the default), loader, system-driver or current-driver
 *     with=FILE     builds inputs/FILE: x.cl and x.spvasm give x.spv, and x.c gives plugins/x.so
 *     ocloc=FLAGS   compiles that module ahead of time, into module.bin
 *     build=NAME    builds a DPC++ program with the flags of its line `// build NAME: FLAGS`
 *     NAME=value    any other variable
 *
 * In FLAGS, + stands for a space.
 *
 * A case passes if it returns, and standard error holds just the lines that it announced with
 * `says`, in order. If the library has reported an error, there or in the file `messages`, the status may be 66.
 *
 * The cases of a file that defines PORTABLE also run on real cards, as far as `needs_mock`. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CASE(name, ...)                                                  \
    static void case_##name(void);                                       \
    __attribute__((constructor)) static void offer_##name(void) {        \
        offers[offer_count].title = #name;                               \
        offers[offer_count++].run = case_##name;                         \
    }                                                                    \
    static void case_##name(void)

#define CHECK(condition) equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define EQUAL(actual, expected) equal((actual), (expected), #actual, __FILE__, __LINE__)
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef unsigned long long number;

static struct {
    const char *title;
    void (*run)(void);
} offers[1024];
static size_t offer_count;

static inline void equal(number actual, number expected, const char *what, const char *file, int line) {
    if (actual == expected) return;
    printf("%s:%d: %s is %llu (%#llx), not %llu (%#llx)\n", file, line, what, actual, actual, expected, expected);
    _exit(1);
}

static inline void needs_mock(void) {
#ifdef PORTABLE
    if (getenv("ZEMOCK_HARDWARE")) _exit(77);
#endif
}

/* Announces the library's next message by a part of it, in which * stands for any text. */
__attribute__((format(printf, 1, 2))) static inline void says(const char *format, ...) {
    needs_mock(); /* what follows is a misuse, which could crash a real driver */
    va_list arguments;
    va_start(arguments, format);
    printf("says ");
    vprintf(format, arguments);
    printf("\n");
    va_end(arguments);
}

static inline int is_set(const char *variable, const char *value) {
    return getenv(variable) && !strcmp(getenv(variable), value);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    alarm(120); /* only ends a hang */
    for (size_t i = 0; argc == 2 && i < offer_count; i++) {
        if (strcmp(offers[i].title, argv[1])) continue;
        offers[i].run();
        puts("passed");
        return 0;
    }
    return 2;
}
