/* Binaries that have only the card's machine code. */
#include "findings.h"

#include <elf.h>

static void reverse(int *data, int waits) {
    ze_kernel_handle_t kernel = KERNEL(module_from(precompiled()), "reverse", ARG(data), (argument){512, NULL}, ARG(waits));
    OK(zeKernelSetGroupSize(kernel, 128, 1, 1));
    OK(zeCommandListAppendLaunchKernel(synchronous(), kernel, &(ze_group_count_t){2, 1, 1}, NO_EVENTS));
}

static uint8_t *section(ze_module_desc_t binary, const char *name) {
    uint8_t *file = (uint8_t *)binary.pInputModule;
    Elf64_Ehdr *header = (Elf64_Ehdr *)file;
    Elf64_Shdr *all = (Elf64_Shdr *)(file + header->e_shoff), *each = all;
    while (strcmp((char *)file + all[header->e_shstrndx].sh_offset + each->sh_name, name)) each++;
    return file + each->sh_offset;
}

CASE(variables_structures_and_offsets, "with=machine.cl ocloc=-device+pvc+-exclude_ir") {
    start();
    ze_module_handle_t module = module_from(precompiled());
    struct { char small; long large; } bias = {-3, 1l << 40};
    long *out = shared(108 * sizeof *out);
    ze_kernel_handle_t kernel = KERNEL(module, "add_up", ARG(out), (argument){sizeof bias, &bias});
    OK(zeKernelSetGlobalOffsetExp(kernel, 8, 0, 0));
    run(kernel, 100);
    for (int i = 8; i < 108; i++) EQUAL(out[i], (1l << 40) - 3 + i);
    void *variable;
    int total;
    OK(zeModuleGetGlobalPointer(module, "total", NULL, &variable));
    copy(&total, variable, sizeof total);
    EQUAL(total, 40 + 25 * 17);
}

CASE(a_kernel_prints, "with=machine.cl ocloc=-device+pvc+-exclude_ir") {
    start();
    int saved = dup(1);
    char text[64] = "";
    dup2(fileno(fopen("printed", "w")), 1);
    run(KERNEL(module_from(precompiled()), "speak", ARG(7)), 2);
    fflush(stdout), dup2(saved, 1);
    CHECK(fread(text, 1, sizeof text - 1, fopen("printed", "r")));
    EQUAL(strcmp(text, "item 7 3.5\nitem 8 3.5\n"), 0);
}

CASE(host_memory_is_out_of_reach, "with=machine.cl ocloc=-device+pvc+-exclude_ir") {
    start();
    int plain = 0;
    says("is lost: in kernel fill, work-item [0, 0, 0]*write*offset 0x* of the kernel");
    GIVES(DEVICE_LOST, launch(synchronous(), KERNEL(module_from(precompiled()), "fill", ARG(&plain)), 1));
    EQUAL(plain, 0);
}

CASE(an_unknown_instruction_is_refused, "with=machine.cl ocloc=-device+pvc+-exclude_ir") {
    start();
    ze_module_desc_t binary = precompiled();
    ze_kernel_handle_t kernel;
    *section(binary, ".text.fill") = 0x7f;
    ze_module_handle_t module = module_from(binary);
    FAILS(MODULE_BUILD_FAILURE, "opcode 0x7f*offset 0x0 of the kernel", create_kernel(module, "fill", &kernel));
    OK(create_kernel(module, "speak", &kernel));
}

CASE(a_dump_has_the_instructions, "with=machine.cl ocloc=-device+pvc+-exclude_ir ZEMOCK_DUMP=out:fill") {
    start();
    KERNEL(module_from(precompiled()), "fill");
    EQUAL(system("/bin/grep -rq --include=kernel.asm 'send.gtwy.*EOT' out"), 0);
}

CASE(a_race_is_found_with_its_offsets, "with=machine.cl ocloc=-device+pvc+-exclude_ir") {
    begin();
    int *data = shared(1024);
    for (int i = 0; i < 256; i++) data[i] = i;
    reverse(data, 1);
    for (int i = 0; i < 256; i++) EQUAL(data[i], i ^ 127);
    QUIET();
    reverse(data, 0);
    FOUND("race", "offset 0x");
}

CASE(an_overrun_is_found, "with=machine.cl ocloc=-device+pvc+-exclude_ir") {
    begin();
    run(KERNEL(module_from(precompiled()), "fill", ARG(on_device(400))), 101);
    FOUND("out-of-bounds", "work-item [100, 0, 0]");
}

CASE(a_hazard_between_commands_is_found, "with=machine.cl ocloc=-device+pvc+-exclude_ir") {
    begin();
    char *memory = on_device(400);
    ze_command_list_handle_t first = in_order();
    OK(launch(first, KERNEL(module_from(precompiled()), "fill", ARG(memory)), 100));
    write_to(synchronous(), memory + 396, 4, NULL, NULL);
    OK(finish(first));
    FOUND("race", "fill");
}
