/* Calls back into the program while the dynamic linker is loading this library. */
#include <stdlib.h>

__attribute__((constructor)) static void call_back(void) { ((void (*)(void))strtoull(getenv("CALLBACK"), NULL, 16))(); }
