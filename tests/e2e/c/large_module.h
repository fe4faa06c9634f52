/* Makes a SPIR-V module of many kernels, named k0, k1 and so on, of 26 KB each. As in what DPC++ emits, every value has a
 * name and each kernel has a local variable of its own. A kernel replaces the int that its argument points to by
 * `scrambled` of it. */
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 330, LOCAL_BYTES = 1024 };

static inline uint32_t scrambled(uint32_t kernel, uint32_t value) {
    for (int step = 0; step < STEPS; step++) value = value * value + kernel;
    return value;
}

/* Appends an instruction. `text` is a last operand that is a string, or null. */
static inline void emit(uint32_t **at, uint32_t opcode, const uint32_t *operands, size_t count, const char *text) {
    size_t words = 1 + count + (text ? strlen(text) / 4 + 1 : 0);
    **at = words << 16 | opcode;
    memcpy(*at + 1, operands, 4 * count);
    if (text) strcpy((char *)(*at + 1 + count), text);
    *at += words;
}

#define NAMED(opcode, text, ...) \
    emit(&at, opcode, (uint32_t[]){0, ##__VA_ARGS__} + 1, sizeof((uint32_t[]){0, ##__VA_ARGS__}) / 4 - 1, text)
#define EMIT(opcode, ...) NAMED(opcode, NULL, ##__VA_ARGS__)

/* The caller frees it. */
static inline uint32_t *large_module(uint32_t kernels, size_t *size) {
    enum { Name = 5, MemoryModel = 14, EntryPoint = 15, Capability = 17, TypeVoid = 19, TypeInt = 21, TypeArray = 28 };
    enum { TypePointer = 32, TypeFunction = 33, Constant = 43, Function = 54, FunctionParameter = 55, FunctionEnd = 56 };
    enum { Variable = 59, Load = 61, Store = 62, Bitcast = 124, IAdd = 128, IMul = 132, Label = 248, Return = 253 };
    enum { Addresses = 4, Kernel = 6, Physical64 = 2, OpenCL = 2, Workgroup = 4, CrossWorkgroup = 5 };
    /* The ids that all kernels share, and then those of one kernel from its first. */
    enum { VOID = 1, INT, LENGTH, TABLE, LOCAL_TABLE, LOCAL_INT, GLOBAL_INT, SIGNATURE, SHARED };
    enum { ENTRY, NUMBER, VARIABLE, ARGUMENT, BLOCK, SLOT, LOADED, FIRST_VALUE, OWN = FIRST_VALUE + 2 * STEPS + 1 };

    uint32_t bound = SHARED + kernels * OWN, *words = calloc(12 * bound, 4), *at = words + 5;
    char text[32];
    memcpy(words, (uint32_t[]){0x07230203, 0x10000, 0, bound}, 16);
    EMIT(Capability, Addresses), EMIT(Capability, Kernel), EMIT(MemoryModel, Physical64, OpenCL);
    for (uint32_t k = 0; k < kernels; k++) {
        snprintf(text, sizeof text, "k%u", k);
        NAMED(EntryPoint, text, Kernel, SHARED + k * OWN + ENTRY);
    }
    for (uint32_t id = SHARED; id < bound; id++) NAMED(Name, "add.i.i.i", id);
    EMIT(TypeVoid, VOID), EMIT(TypeInt, INT, 32, 0), EMIT(Constant, INT, LENGTH, LOCAL_BYTES / 4);
    EMIT(TypeArray, TABLE, INT, LENGTH), EMIT(TypePointer, LOCAL_TABLE, Workgroup, TABLE);
    EMIT(TypePointer, LOCAL_INT, Workgroup, INT), EMIT(TypePointer, GLOBAL_INT, CrossWorkgroup, INT);
    EMIT(TypeFunction, SIGNATURE, VOID, GLOBAL_INT);
    for (uint32_t k = 0, own = SHARED; k < kernels; k++, own += OWN) {
        EMIT(Constant, INT, own + NUMBER, k), EMIT(Variable, LOCAL_TABLE, own + VARIABLE, Workgroup);
    }
    for (uint32_t own = SHARED; own < bound; own += OWN) {
        uint32_t value = own + FIRST_VALUE;
        EMIT(Function, VOID, own + ENTRY, 0, SIGNATURE), EMIT(FunctionParameter, GLOBAL_INT, own + ARGUMENT);
        EMIT(Label, own + BLOCK), EMIT(Bitcast, LOCAL_INT, own + SLOT, own + VARIABLE);
        EMIT(Load, INT, own + LOADED, own + ARGUMENT), EMIT(Store, own + SLOT, own + LOADED), EMIT(Load, INT, value, own + SLOT);
        for (int step = 0; step < STEPS; step++, value += 2) {
            EMIT(IMul, INT, value + 1, value, value), EMIT(IAdd, INT, value + 2, value + 1, own + NUMBER);
        }
        EMIT(Store, own + ARGUMENT, value), EMIT(Return), EMIT(FunctionEnd);
    }
    *size = 4 * (at - words);
    return words;
}
