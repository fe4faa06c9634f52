/* Turns the checks on, and reads their report. */
#pragma once
#include "client.h"

static inline void prepare(void) {
    setenv("ZEMOCK_CHECK", "1", 1);
    setenv("ZEMOCK_REPORT", "report.json", 1);
    CHECK(freopen("messages", "w", stderr));
}

static inline void begin(void) { prepare(), start(); }

static inline unsigned mentions(const char *part) {
    static char report[1 << 16];
    FILE *file = fopen("report.json", "r");
    CHECK(file);
    report[fread(report, 1, sizeof report - 1, file)] = 0;
    fclose(file);
    unsigned count = 0;
    for (char *at = report; (at = strstr(at, part)); at++) count++;
    return count;
}

#define QUIET() EQUAL(mentions("\"kind\""), 0)
/* The only finding. */
#define FOUND(kind, text) (EQUAL(mentions("\"kind\""), 1), CHECK(mentions("\"kind\": \"" kind "\"")), CHECK(mentions(text)))

static inline void write_to(ze_command_list_handle_t list, char *memory, size_t size, ze_event_handle_t signal, ze_event_handle_t wait) {
    OK(zeCommandListAppendMemoryFill(list, memory, "x", 1, size, signal, wait != NULL, &wait));
}
