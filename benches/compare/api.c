// Costs of the API, as an application in C meets them. Each case prints lines of a name and seconds.

#define _GNU_SOURCE
#include <level_zero/ze_api.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../../tests/e2e/c/large_module.h"

#define MUST(call)                                                   \
  do {                                                               \
    ze_result_t result = (call);                                     \
    if (result) fprintf(stderr, "%s: %#x\n", #call, result), exit(1); \
  } while (0)

// Prints the least time of several runs of a statement, for each of its `count` operations.
#define MEASURE(name, runs, count, ...)                         \
  do {                                                          \
    double least = 1e9;                                         \
    for (int run = 0; run < (runs); run++) {                    \
      double start = seconds(CLOCK_MONOTONIC);                  \
      for (int i = 0; i < (count); i++) { __VA_ARGS__; }        \
      double took = seconds(CLOCK_MONOTONIC) - start;           \
      least = took < least ? took : least;                      \
    }                                                           \
    printf("%s %.9g\n", name, least / (count));                 \
  } while (0)

enum { MOST_DEVICES = 256, LENGTH = 1 << 24, SIDE = 1024 };

static ze_driver_handle_t driver;
static ze_device_handle_t devices[MOST_DEVICES];
static uint32_t device_count = MOST_DEVICES;
static ze_context_handle_t context;

static double seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void *allocate(ze_device_handle_t device, size_t size) {
  void *block;
  ze_device_mem_alloc_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
  MUST(zeMemAllocDevice(context, &desc, size, 0, device, &block));
  return block;
}

static ze_command_list_handle_t immediate(ze_device_handle_t device) {
  ze_command_list_handle_t list;
  ze_command_queue_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                  .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
  MUST(zeCommandListCreateImmediate(context, device, &desc, &list));
  return list;
}

static ze_event_pool_handle_t event_pool(uint32_t count) {
  ze_event_pool_handle_t pool;
  ze_event_pool_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                               .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                               .count = count};
  MUST(zeEventPoolCreate(context, &desc, 0, NULL, &pool));
  return pool;
}

static ze_event_handle_t event_in(ze_event_pool_handle_t pool, uint32_t index) {
  ze_event_handle_t event;
  ze_event_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC, .index = index};
  MUST(zeEventCreate(pool, &desc, &event));
  return event;
}

static void fill(ze_command_list_handle_t list, void *block, size_t size, ze_event_handle_t done) {
  float one = 1;
  MUST(zeCommandListAppendMemoryFill(list, block, &one, sizeof one, size, done, 0, NULL));
}

static void finish(ze_command_list_handle_t list, ze_event_handle_t done) {
  MUST(zeCommandListAppendBarrier(list, done, 0, NULL));
  MUST(zeEventHostSynchronize(done, UINT64_MAX));
  MUST(zeEventHostReset(done));
}

static void query(void) {
  ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
  MEASURE("query", 50, 20000, MUST(zeDeviceGetProperties(devices[0], &properties)));
}

// With `live` objects of each kind in being.
static void crowd(int live) {
  void **blocks = calloc(live, sizeof *blocks);
  for (int i = 0; i < live; i++) blocks[i] = allocate(devices[0], 64);
  MEASURE("new_allocation", 10, 2000, MUST(zeMemFree(context, allocate(devices[0], 64))));
  MEASURE("any_allocation", 10, 2000, {
    void **block = &blocks[rand() % live];
    MUST(zeMemFree(context, *block));
    *block = allocate(devices[0], 64);
  });

  ze_event_pool_handle_t pool = event_pool(live + 1);
  ze_event_handle_t *events = calloc(live, sizeof *events);
  for (int i = 0; i < live; i++) events[i] = event_in(pool, i);
  MEASURE("new_event", 10, 2000, {
    ze_event_handle_t event = event_in(pool, live);
    MUST(zeEventHostSignal(event));
    MUST(zeEventDestroy(event));
  });
  MEASURE("any_event", 10, 2000, {
    int index = rand() % live;
    MUST(zeEventDestroy(events[index]));
    events[index] = event_in(pool, index);
    MUST(zeEventHostSignal(events[index]));
  });

  // The commands pile up behind an event, and then all run.
  ze_event_pool_handle_t pair = event_pool(2);
  ze_event_handle_t gate = event_in(pair, 0), done = event_in(pair, 1);
  ze_command_list_handle_t list = immediate(devices[0]);
  MEASURE("command", 5, live, {
    if (i == 0) MUST(zeCommandListAppendWaitOnEvents(list, 1, &gate));
    fill(list, blocks[i % 1000], 64, NULL);
    if (i == live - 1) {
      MUST(zeEventHostSignal(gate));
      finish(list, done);
      MUST(zeEventHostReset(gate));
    }
  });
}

// Each device in turn gets memory, fills it, and gives it back.
static void tiles(void) {
  ze_command_list_handle_t lists[MOST_DEVICES];
  ze_event_handle_t done = event_in(event_pool(1), 0);
  for (uint32_t i = 0; i < device_count; i++) lists[i] = immediate(devices[i]);
  MEASURE("tile", 10, 1200, {
    void *block = allocate(devices[i % device_count], 64);
    fill(lists[i % device_count], block, 64, NULL);
    finish(lists[i % device_count], done);
    MUST(zeMemFree(context, block));
  });
}

// CPU time in a second, on a node that has worked and still has a blocked command on each device.
static void idle(void) {
  ze_event_pool_handle_t pair = event_pool(2);
  ze_event_handle_t never = event_in(pair, 0), done = event_in(pair, 1);
  for (uint32_t i = 0; i < device_count; i++) {
    ze_command_list_handle_t list = immediate(devices[i]);
    fill(list, allocate(devices[i], 8 << 20), 8 << 20, NULL);
    finish(list, done);
    MUST(zeCommandListAppendWaitOnEvents(list, 1, &never));
  }
  usleep(100000);
  double start = seconds(CLOCK_PROCESS_CPUTIME_ID);
  sleep(1);
  printf("idle %.9g\n", seconds(CLOCK_PROCESS_CPUTIME_ID) - start);
  MUST(zeEventHostSignal(never));
}

static float *arrays[3];
static size_t threads;

struct share {
  pthread_t thread;
  size_t first, end;
  float *out;
};

static void *plain_share(void *argument) {
  struct share share = *(struct share *)argument;
  const float *x = arrays[0], *y = arrays[1];
#pragma GCC ivdep
  for (size_t i = share.first; i < share.end; i++) share.out[i] = 2 * x[i] + y[i];
  return NULL;
}

static void plain(float *out) {
  struct share shares[threads];
  for (size_t i = 0; i < threads; i++) {
    shares[i] = (struct share){.first = LENGTH * i / threads, .end = LENGTH * (i + 1) / threads, .out = out};
    if (i > 0) pthread_create(&shares[i].thread, NULL, plain_share, &shares[i]);
  }
  plain_share(&shares[0]);
  for (size_t i = 1; i < threads; i++) pthread_join(shares[i].thread, NULL);
}

// A builtin whose arguments are so many scalars, arrays and sizes.
static ze_kernel_handle_t builtin(const char *name, int scalars, int pointers, int sizes, uint64_t size) {
  static const char text[] = "zemock:builtin";
  ze_module_desc_t module_desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                  .format = ZE_MODULE_FORMAT_NATIVE,
                                  .inputSize = strlen(text),
                                  .pInputModule = (const uint8_t *)text};
  ze_kernel_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name};
  ze_module_handle_t module;
  ze_kernel_handle_t kernel;
  MUST(zeModuleCreate(context, devices[0], &module_desc, &module, NULL));
  MUST(zeKernelCreate(module, &desc, &kernel));
  MUST(zeKernelSetGroupSize(kernel, 256, 1, 1));
  float factors[] = {2, 0};
  int next = 0;
  for (int i = 0; i < scalars; i++) MUST(zeKernelSetArgumentValue(kernel, next++, 4, &factors[i]));
  for (int i = 0; i < pointers; i++) MUST(zeKernelSetArgumentValue(kernel, next++, 8, &arrays[i]));
  for (int i = 0; i < sizes; i++) MUST(zeKernelSetArgumentValue(kernel, next++, 8, &size));
  return kernel;
}

// The builtins and the plain loops take turns on the same host allocations.
static void builtins(void) {
  ze_command_list_handle_t list = immediate(devices[0]);
  ze_event_handle_t done = event_in(event_pool(1), 0);
  ze_host_mem_alloc_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
  for (int i = 0; i < 3; i++) {
    MUST(zeMemAllocHost(context, &desc, LENGTH * sizeof(float), 0, (void **)&arrays[i]));
    fill(list, arrays[i], LENGTH * sizeof(float), NULL);
  }
  finish(list, done);
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  threads = CPU_COUNT(&cpus);

  ze_group_count_t groups = {LENGTH / 256, 1, 1};
  ze_kernel_handle_t saxpy = builtin("saxpy_f32", 1, 2, 1, LENGTH), triad = builtin("triad_f32", 1, 3, 1, LENGTH);
  ze_kernel_handle_t gemm = builtin("gemm_f32", 2, 3, 3, SIDE);
#define LAUNCH(kernel) MUST(zeCommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL)); finish(list, done)
  for (int turn = 0; turn < 3; turn++) {
    MEASURE("saxpy", 5, 1, LAUNCH(saxpy));
    MEASURE("plain_saxpy", 5, 1, plain(arrays[1]));
    MEASURE("triad", 5, 1, LAUNCH(triad));
    MEASURE("plain_triad", 5, 1, plain(arrays[2]));
    MEASURE("gemm", 2, 1, LAUNCH(gemm));
  }
}

// From creating a module to the end of its first launch. With `creates_all`, every kernel is created
// and asked for its properties first, as OpenMP's runtime does.
static void start(uint32_t kernels, int creates_all) {
  ze_module_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC, .format = ZE_MODULE_FORMAT_IL_SPIRV};
  desc.pInputModule = (const uint8_t *)large_module(kernels, &desc.inputSize);
  ze_command_list_handle_t list = immediate(devices[0]);
  ze_event_handle_t done = event_in(event_pool(1), 0);
  void *value = allocate(devices[0], 4);
  ze_module_handle_t module;
  ze_kernel_handle_t kernel;

  double began = seconds(CLOCK_MONOTONIC);
  MUST(zeModuleCreate(context, devices[0], &desc, &module, NULL));
  MUST(zeModuleGetProperties(module, &(ze_module_properties_t){.stype = ZE_STRUCTURE_TYPE_MODULE_PROPERTIES}));
  double created = seconds(CLOCK_MONOTONIC);
  for (uint32_t k = creates_all ? 0 : kernels - 1; k < kernels; k++) {
    char name[16];
    snprintf(name, sizeof name, "k%u", k);
    MUST(zeKernelCreate(module, &(ze_kernel_desc_t){.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC, .pKernelName = name}, &kernel));
    MUST(zeKernelGetProperties(kernel, &(ze_kernel_properties_t){.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES}));
  }
  MUST(zeKernelSetArgumentValue(kernel, 0, sizeof value, &value));
  MUST(zeKernelSetGroupSize(kernel, 1, 1, 1));
  MUST(zeCommandListAppendLaunchKernel(list, kernel, &(ze_group_count_t){1, 1, 1}, NULL, 0, NULL));
  finish(list, done);
  printf("start %.9g\nmodule %.9g\n", seconds(CLOCK_MONOTONIC) - began, created - began);
}

int main(int argc, char **argv) {
  uint32_t one = 1;
  ze_context_desc_t desc = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  MUST(zeInit(0));
  MUST(zeDriverGet(&one, &driver));
  MUST(zeDeviceGet(driver, &device_count, devices));
  MUST(zeContextCreate(driver, &desc, &context));

  const char *name = argc > 1 ? argv[1] : "";
  if (!strcmp(name, "query")) query();
  else if (!strcmp(name, "crowd") && argc > 2) crowd(atoi(argv[2]));
  else if (!strcmp(name, "start") && argc > 3) start(atoi(argv[2]), !strcmp(argv[3], "all"));
  else if (!strcmp(name, "tiles")) tiles();
  else if (!strcmp(name, "idle")) idle();
  else if (!strcmp(name, "builtins")) builtins();
  else return fprintf(stderr, "there is no case named \"%s\"\n", name), 2;
  return 0;
}
