// A SYCL program that is compiled ahead of time.
// build fat: -fsycl -O1 -g -fsycl-targets=spir64_gen -Xs -device+pvc,bmg-g21
// build stripped: -fsycl -O1 -g -fsycl-targets=spir64_gen -Xs -device+pvc+-exclude_ir
#include "../case.h"

#include <cmath>
#include <sycl/sycl.hpp>

constexpr sycl::specialization_id<int> factor{3};
sycl::ext::oneapi::experimental::device_global<int> bias;

CASE(constants_variables_and_library_calls, "build=fat on=aurora", "build=fat on=arc-b580 SYCL_UR_USE_LEVEL_ZERO_V2=1",
     "build=stripped") {
    sycl::queue queue{sycl::property::queue::in_order{}};
    int *out = sycl::malloc_shared<int>(100, queue), five = 5;
    queue.copy(&five, bias);
    queue.submit([&](sycl::handler &handler) {
        handler.set_specialization_constant<factor>(7);
        handler.parallel_for(100, [=](sycl::id<1> i, sycl::kernel_handler kernel) {
            out[i] = kernel.get_specialization_constant<factor>() * int(std::cbrt(float(i * i * i)) + .5f) + bias;
        });
    });
    queue.wait();
    for (int i = 0; i < 100; i++) EQUAL(out[i], 7 * i + 5);
}

CASE(a_finding_has_its_line, "build=fat ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak", "build=stripped ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    CHECK(freopen("messages", "w", stderr));
    sycl::queue queue;
    int *out = sycl::malloc_device<int>(4, queue), line = __LINE__ + 1;
    queue.parallel_for(5, [=](sycl::id<1> i) { out[i] = 1; }).wait();
    char place[32], text[4096] = "";
    snprintf(place, sizeof place, "ahead.cpp:%d", line);
    CHECK(fread(text, 1, sizeof text - 1, fopen("messages", "r")));
    CHECK(strstr(text, "error[out-of-bounds]") && strstr(text, place));
}

CASE(a_barrier_of_the_launch_orders_its_groups, "build=stripped ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    namespace experimental = sycl::ext::oneapi::experimental;
    sycl::queue queue;
    int *out = sycl::malloc_shared<int>(256, queue);
    auto reverse = [=](sycl::nd_item<1> item) {
        int i = item.get_global_id(0);
        out[i] = i;
        sycl::group_barrier(item.ext_oneapi_get_root_group());
        int opposite = out[255 - i];
        sycl::group_barrier(item.ext_oneapi_get_root_group());
        out[i] = opposite;
    };
    queue.parallel_for(sycl::nd_range<1>(256, 64), experimental::properties{experimental::use_root_sync}, reverse).wait();
    for (int i = 0; i < 256; i++) EQUAL(out[i], 255 - i);
}
