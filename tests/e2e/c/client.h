/* Checks of Level Zero calls, and short ways to make the usual objects. */
#pragma once
#include "later.h"

#include <dirent.h>
#include <sys/wait.h>

#define OK(call) equal((call), ZE_RESULT_SUCCESS, #call, __FILE__, __LINE__)
#define PENDING(call) equal((call), ZE_RESULT_NOT_READY, #call, __FILE__, __LINE__)
/* An error that a correct program can meet, so that nothing is printed. */
#define GIVES(error, call) equal((call), ZE_RESULT_ERROR_##error, #call, __FILE__, __LINE__)
/* A misuse, with its code and its message. */
#define FAILS(error, message, call) \
    (says("%s*(ZE_RESULT_ERROR_" #error ")", message), equal((call), ZE_RESULT_ERROR_##error, #call, __FILE__, __LINE__))

#define TAG(name) .stype = ZE_STRUCTURE_TYPE_##name
/* The last three arguments of an append call. */
#define NO_EVENTS NULL, 0, NULL
#define FOREVER UINT64_MAX
#define KIB (1ull << 10)
#define MIB (1ull << 20)
#define GIB (1ull << 30)

static ze_driver_handle_t driver;
static ze_device_handle_t devices[64];
static uint32_t device_count;
/* The helpers below use these two, and a case may change them. */
static ze_device_handle_t device;
static ze_context_handle_t context;

static inline void use_driver(ze_driver_handle_t chosen) {
    driver = chosen;
    device_count = COUNT(devices);
    OK(zeDeviceGet(driver, &device_count, devices));
    device = devices[0];
    OK(zeContextCreate(driver, &(ze_context_desc_t){TAG(CONTEXT_DESC)}, &context));
}

static inline void start(void) {
    OK(zeInit(0));
    OK(zeDriverGet(&(uint32_t){1}, &driver));
    use_driver(driver);
}

static inline void *by_name(const char *name) {
    void *function;
    OK(zeDriverGetExtensionFunctionAddress(driver, name, &function));
    return function;
}

/* A function that no loader exports, with the types of its parameters. */
#define BY_NAME(name, ...) ((ze_result_t(*)(__VA_ARGS__))by_name(#name))

/* Chooses a topology of Max 1550 cards. `more` continues the device's table. */
static inline void write_topology(const char *more) {
    needs_mock();
    FILE *file = fopen("node.toml", "w");
    CHECK(file);
    fprintf(file, "version = 1\n[[driver]]\n[[driver.device]]\nmodel = 'max1550'\n%s\n", more);
    fclose(file);
    setenv("ZEMOCK_TOPOLOGY", "node.toml", 1);
}

static inline ze_device_properties_t properties_of(ze_device_handle_t of) {
    ze_device_properties_t properties = {TAG(DEVICE_PROPERTIES)};
    OK(zeDeviceGetProperties(of, &properties));
    return properties;
}

static inline uint64_t free_memory(ze_device_handle_t of) {
    tagged_u64 usable = {TAG(DEVICE_USABLEMEM_SIZE_EXT_PROPERTIES)};
    OK(zeDeviceGetProperties(of, &(ze_device_properties_t){TAG(DEVICE_PROPERTIES), .pNext = &usable}));
    return usable.value;
}

static const ze_device_mem_alloc_desc_t device_desc = {TAG(DEVICE_MEM_ALLOC_DESC)};
static const ze_host_mem_alloc_desc_t host_desc = {TAG(HOST_MEM_ALLOC_DESC)};

static inline void *on_host(size_t size) {
    void *memory;
    OK(zeMemAllocHost(context, &host_desc, size, 0, &memory));
    return memory;
}

static inline void *on_device(size_t size) {
    void *memory;
    OK(zeMemAllocDevice(context, &device_desc, size, 0, device, &memory));
    return memory;
}

static inline void *shared(size_t size) {
    void *memory;
    OK(zeMemAllocShared(context, &device_desc, &host_desc, size, 0, device, &memory));
    return memory;
}

/* These three take fields of the descriptor, as in `immediate(.ordinal = 1)`. */
#define immediate(...) immediate_from(&(ze_command_queue_desc_t){TAG(COMMAND_QUEUE_DESC), __VA_ARGS__})
#define new_queue(...) queue_from(&(ze_command_queue_desc_t){TAG(COMMAND_QUEUE_DESC), __VA_ARGS__})
#define regular(...) regular_from(&(ze_command_list_desc_t){TAG(COMMAND_LIST_DESC), __VA_ARGS__})
#define synchronous() immediate(.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS)
#define in_order() immediate(.flags = ZE_COMMAND_QUEUE_FLAG_IN_ORDER)

static inline ze_command_list_handle_t immediate_from(const ze_command_queue_desc_t *desc) {
    ze_command_list_handle_t list;
    OK(zeCommandListCreateImmediate(context, device, desc, &list));
    return list;
}

static inline ze_command_queue_handle_t queue_from(const ze_command_queue_desc_t *desc) {
    ze_command_queue_handle_t queue;
    OK(zeCommandQueueCreate(context, device, desc, &queue));
    return queue;
}

static inline ze_command_list_handle_t regular_from(const ze_command_list_desc_t *desc) {
    ze_command_list_handle_t list;
    OK(zeCommandListCreate(context, device, desc, &list));
    return list;
}

static inline ze_result_t execute(ze_command_queue_handle_t queue, ze_command_list_handle_t list) {
    return zeCommandQueueExecuteCommandLists(queue, 1, &list, NULL);
}

static inline ze_result_t finish(ze_command_list_handle_t list) {
    return zeCommandListHostSynchronize(list, FOREVER);
}

/* Copies now, between any kinds of memory. */
static inline void copy(void *to, const void *from, size_t size) {
    ze_command_list_handle_t list = synchronous();
    OK(zeCommandListAppendMemoryCopy(list, to, from, size, NO_EVENTS));
    OK(zeCommandListDestroy(list));
}

static inline ze_event_handle_t event_in_pool(ze_event_pool_flags_t flags, const void *chain) {
    ze_event_pool_desc_t desc = {TAG(EVENT_POOL_DESC), chain, flags | ZE_EVENT_POOL_FLAG_HOST_VISIBLE, 1};
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;
    OK(zeEventPoolCreate(context, &desc, 0, NULL, &pool));
    OK(zeEventCreate(pool, &(ze_event_desc_t){TAG(EVENT_DESC)}, &event));
    return event;
}

static inline ze_event_handle_t new_event(void) { return event_in_pool(0, NULL); }

/* Holds up a list until the host signals the event that this returns. */
static inline ze_event_handle_t hold(ze_command_list_handle_t list) {
    ze_event_handle_t gate = new_event();
    OK(zeCommandListAppendWaitOnEvents(list, 1, &gate));
    return gate;
}

static inline ze_module_desc_t module_desc(ze_module_format_t format, const void *bytes, size_t size) {
    return (ze_module_desc_t){TAG(MODULE_DESC), .format = format, .inputSize = size, .pInputModule = bytes};
}

static inline ze_module_handle_t module_from(ze_module_desc_t desc) {
    ze_module_handle_t module;
    OK(zeModuleCreate(context, device, &desc, &module, NULL));
    return module;
}

static inline ze_module_handle_t builtins(void) {
    needs_mock();
    return module_from(module_desc(ZE_MODULE_FORMAT_NATIVE, "zemock:builtin", 14));
}

/* Describes a module that a `with=` setting has built. */
static inline ze_module_desc_t spirv(const char *path) {
    FILE *file = fopen(path, "rb");
    CHECK(file);
    void *bytes = malloc(MIB);
    size_t size = fread(bytes, 1, MIB, file);
    CHECK(feof(file));
    fclose(file);
    return module_desc(ZE_MODULE_FORMAT_IL_SPIRV, bytes, size);
}

/* What the setting `ocloc=` has made. */
static inline ze_module_desc_t precompiled(void) {
    ze_module_desc_t desc = spirv("module.bin");
    desc.format = ZE_MODULE_FORMAT_NATIVE;
    return desc;
}

static inline ze_module_handle_t built_with(const char *path, const char *flags) {
    ze_module_desc_t desc = spirv(path);
    desc.pBuildFlags = flags;
    return module_from(desc);
}

static inline ze_result_t create_kernel(ze_module_handle_t module, const char *name, ze_kernel_handle_t *kernel) {
    return zeKernelCreate(module, &(ze_kernel_desc_t){TAG(KERNEL_DESC), .pKernelName = name}, kernel);
}

typedef struct {
    size_t size;
    const void *value;
} argument;

/* A kernel with its arguments set, as in `KERNEL(module, "fill_f32", ARG(1.f), ARG(out), ARG(n))`. */
#define KERNEL(module, name, ...) kernel_with(module, name, (argument[]){{0, NULL}, ##__VA_ARGS__, {0, NULL}} + 1)
#define BUILTIN(name, ...) KERNEL(builtins(), name, ##__VA_ARGS__)
#define ARG(value) ((argument){sizeof(value), &(__typeof__(value)){value}})

static inline ze_kernel_handle_t kernel_with(ze_module_handle_t module, const char *name, const argument *arguments) {
    ze_kernel_handle_t kernel;
    OK(create_kernel(module, name, &kernel));
    for (uint32_t i = 0; arguments[i].size; i++) OK(zeKernelSetArgumentValue(kernel, i, arguments[i].size, arguments[i].value));
    return kernel;
}

/* Appends exactly `items` work-items, in groups of the size that the driver suggests. */
static inline ze_result_t launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel, uint32_t items) {
    uint32_t x, y, z;
    OK(zeKernelSuggestGroupSize(kernel, items, 1, 1, &x, &y, &z));
    OK(zeKernelSetGroupSize(kernel, x, y, z));
    return zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){items / x, 1, 1}, NO_EVENTS);
}

static inline void run(ze_kernel_handle_t kernel, uint32_t items) { OK(launch(synchronous(), kernel, items)); }

static inline unsigned thread_count(void) {
    DIR *tasks = opendir("/proc/self/task");
    unsigned count = 0;
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

/* Skips the case. In `why`, "it" is valgrind. */
static inline void not_under_valgrind(const char *why) {
    if (getenv("ZEMOCK_TEST_VALGRIND")) printf("not under valgrind: %s\n", why), _exit(78);
}

/* Runs `body` in a forked child, and returns its status as `wait` gives it. */
static inline int status_of(void (*body)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        body();
        _exit(0);
    }
    EQUAL(waitpid(child, &status, 0), child);
    return status;
}

/* The child must pass its checks. */
static inline void in_child(void (*body)(void)) { EQUAL(status_of(body), 0); }
