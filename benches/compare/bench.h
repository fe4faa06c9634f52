// What the SYCL programs of the benchmark share. For each workload that is named, or for all, they
// print the name, the least time in seconds, and a checksum of the results.

#pragma once

#include <sycl/sycl.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <initializer_list>
#include <random>
#include <string_view>
#include <vector>

using namespace sycl;
using Clock = std::chrono::steady_clock;

struct Result {
  double seconds, checksum;
};

class Bench {
public:
  queue q{property::queue::in_order()};

  // Numbers below `limit`, which are the same in every process.
  template <class T> T *array(size_t count, unsigned limit = 1) {
    std::minstd_rand random(arrays.size() + 1);
    std::vector<T> values(count);
    for (T &value : values) value = T(random() % limit);
    return upload(values);
  }

  template <class T> T *upload(const std::vector<T> &values) {
    T *device = malloc_device<T>(values.size(), q);
    q.copy(values.data(), device, values.size()).wait();
    arrays.push_back(device);
    return device;
  }

  template <class T> double checksum(const T *device, size_t count) {
    std::vector<T> values(count);
    q.copy(device, values.data(), count).wait();
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += double(values[i]) * (1 + i % 5);
    return sum;
  }

  template <class Submit> double once(Submit submit) {
    auto start = Clock::now();
    submit();
    q.wait();
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  // The first run compiles the kernel and gives the checksum.
  template <class T, class Submit> Result measure(const T *output, size_t count, Submit submit) {
    once(submit);
    Result result{1e9, checksum(output, count)};
    for (double total = 0; total < 0.05;) {
      double seconds = once(submit);
      result.seconds = std::min(result.seconds, seconds);
      total += seconds;
    }
    return result;
  }

  void free_arrays() {
    for (void *array : arrays) sycl::free(array, q);
    arrays.clear();
  }

private:
  std::vector<void *> arrays;
};

using Workloads = std::initializer_list<std::pair<std::string_view, Result (*)(Bench &)>>;

inline void run(int argc, char **argv, Workloads workloads) {
  Bench bench;
  for (auto [name, workload] : workloads) {
    if (argc > 1 && std::find(argv + 1, argv + argc, name) == argv + argc) continue;
    Result result = workload(bench);
    std::printf("%s %.9g %.12g\n", name.data(), result.seconds, result.checksum);
    bench.free_arrays();
  }
}
