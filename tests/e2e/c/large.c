/* Modules of many kernels, each of which is compiled when it is first launched. */
#include "client.h"
#include "large_module.h"

#include <sys/stat.h>

static ze_kernel_properties_t properties_of_kernel(ze_kernel_handle_t kernel) {
    ze_kernel_properties_t properties = {TAG(KERNEL_PROPERTIES)};
    OK(zeKernelGetProperties(kernel, &properties));
    return properties;
}

static int was_compiled(const char *dump) { return stat(dump, &(struct stat){0}) == 0; }

CASE(only_the_kernels_that_are_launched_are_compiled, "ZEMOCK_DUMP=dump") {
    enum { KERNELS = 800 };
    start();
    size_t size;
    uint32_t *words = large_module(KERNELS, &size), *value = shared(4);
    CHECK(size > 20 * MIB);
    ze_module_handle_t module = module_from(module_desc(ZE_MODULE_FORMAT_IL_SPIRV, words, size));
    memset(words, 0xff, size);
    free(words);
    ze_kernel_handle_t kernels[KERNELS];
    for (int i = 0; i < KERNELS; i++) {
        char name[16];
        snprintf(name, sizeof name, "k%d", i);
        kernels[i] = KERNEL(module, name, ARG(value));
        EQUAL(properties_of_kernel(kernels[i]).localMemSize, LOCAL_BYTES);
    }
    OK(zeModuleDestroy(module));
    CHECK(!was_compiled("dump/k799.0"));
    *value = 5;
    run(kernels[799], 1), run(kernels[3], 1), run(kernels[799], 1);
    EQUAL(*value, scrambled(799, scrambled(3, scrambled(799, 5))));
    CHECK(was_compiled("dump/k799.0") && !was_compiled("dump/k799.1") && !was_compiled("dump/k4.0"));
}

CASE(an_unsupported_instruction_fails_every_launch, "with=many.cl") {
    start();
    ze_module_handle_t module = module_from(spirv("many.spv"));
    int *out = shared(8);
    ze_kernel_handle_t kernel = KERNEL(module, "enqueues", ARG(out));
    FAILS(MODULE_BUILD_FAILURE, "kernel enqueues*Op*Queue", launch(synchronous(), kernel, 1));
    FAILS(MODULE_BUILD_FAILURE, "kernel enqueues*Op*Queue", launch(regular(), kernel, 1));
    run(KERNEL(module, "third_b", ARG(out)), 1);
    EQUAL(*out, sizeof "third_b");
}

CASE(one_import_holds_up_every_kernel, "with=many_unlinked.cl with=library.cl") {
    start();
    ze_module_handle_t modules[] = {module_from(spirv("many_unlinked.spv")), built_with("library.spv", "-library-compilation")};
    FAILS(INVALID_MODULE_UNLINKED, "scaled", create_kernel(modules[0], "first_a", &(ze_kernel_handle_t){0}));
    OK(zeModuleDynamicLink(2, modules, NULL));
    int *out = shared(4);
    *out = 7;
    run(KERNEL(modules[0], "unlinked", ARG(out)), 1);
    EQUAL(*out, 21);
}

CASE(a_kernel_knows_its_memory_before_it_is_compiled, "with=many.cl") {
    start();
    int *out = shared(8);
    out[0] = out[1] = 2;
    ze_module_handle_t module = module_from(spirv("many.spv"));
    ze_kernel_handle_t kernel = KERNEL(module, "tables", ARG(out));
    for (int launches = 0; launches < 2; launches++) {
        ze_kernel_properties_t properties = properties_of_kernel(kernel);
        CHECK(properties.numKernelArgs == 1 && properties.localMemSize == 416 && properties.privateMemSize == 32);
        if (launches == 0) run(kernel, 1);
    }
    EQUAL(*out, 6);
    EQUAL(properties_of_kernel(KERNEL(module, "first_a")).localMemSize, 0);
}
