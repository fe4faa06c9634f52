// What the tests of explicit SIMD share.
#pragma once
#include "../case.h"

#include <sycl/sycl.hpp>

#include <sycl/ext/intel/esimd.hpp>

namespace esimd = sycl::ext::intel::esimd;
using esimd::simd;

template <class T, class Make> static T *filled(sycl::queue &queue, int count, Make make) {
    T *values = sycl::aligned_alloc_shared<T>(64, count, queue);
    for (int i = 0; i < count; i++) values[i] = make(i);
    return values;
}

static int zero(int) { return 0; }

template <class Kernel> static void is_refused(sycl::queue &queue, Kernel kernel) {
    try {
        queue.single_task(kernel).wait();
        CHECK(!"the kernel was built");
    } catch (const sycl::exception &) {
    }
}
