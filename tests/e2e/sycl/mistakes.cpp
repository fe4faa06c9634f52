// What the checks find in explicit SIMD, in matrices and in unoptimised code, with source lines.
// build optimised: -fsycl -O2 -g -w
// build plain: -fsycl -O0 -g -w -DUNOPTIMISED
#include "../case.h"

#include <sycl/atomic_ref.hpp>
#include <sycl/detail/core.hpp>
#include <sycl/properties/queue_properties.hpp>
#include <sycl/usm.hpp>
#ifndef UNOPTIMISED
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/ext/oneapi/matrix/matrix.hpp>
#endif

#include <string>

using item = sycl::nd_item<1>;

// `run` takes whether to make its mistake. With it the messages have all these parts, and without it there are none.
template <class Run> static void finds(std::initializer_list<std::string> parts, Run run) {
    CHECK(freopen("messages", "w", stderr));
    sycl::queue queue{sycl::property::queue::in_order()};
    for (bool wrong : {false, true}) {
        run(queue, wrong);
        queue.wait();
        char text[8192] = "";
        EQUAL(fread(text, 1, sizeof text - 1, fopen("messages", "r")) > 0, wrong);
        for (const auto &part : parts) equal(!!strstr(text, part.c_str()), wrong, part.c_str(), __FILE__, __LINE__);
    }
}

static std::string line(int number) { return "mistakes.cpp:" + std::to_string(number); }

CASE(a_race_has_both_lines, "build=plain ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    finds({"error[race]", line(__LINE__ + 3), line(__LINE__ + 4)}, [](sycl::queue &queue, bool wrong) {
        int *cells = sycl::malloc_shared<int>(65537, queue);
        queue.parallel_for(sycl::nd_range<1>(1 << 16, 64), [=](item it) {
            int next = cells[it.get_global_id(0) + wrong];
            cells[it.get_global_id(0)] = next + 1;
        });
    });
}

CASE(atomics_of_too_narrow_a_scope, "build=plain ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    finds({"error[race]", "the scope of the device"}, [](sycl::queue &queue, bool wrong) {
        int *counts = sycl::malloc_shared<int>(4, queue);
        queue.parallel_for(sycl::nd_range<1>(256, 64), [=](item it) {
            sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::work_group>(counts[wrong ? 0 : it.get_group(0)])++;
        });
    });
}

CASE(a_variable_in_a_register, "build=plain ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    finds({"error[uninitialised]", "in a private variable", line(__LINE__ + 6)}, [](sycl::queue &queue, bool wrong) {
        int *out = sycl::malloc_shared<int>(1, queue);
        queue.single_task([=] {
            int sum;
            if (!wrong) sum = 0;
            for (int i = 0; i < 100; i++) sum += i;
            *out = sum;
        });
    });
}

#ifndef UNOPTIMISED
namespace esimd = sycl::ext::intel::esimd;
namespace matrix = sycl::ext::oneapi::experimental::matrix;

CASE(simd_threads_race, "build=optimised ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    finds({"error[race]", "local variable"}, [](sycl::queue &queue, bool wrong) {
        int *out = sycl::malloc_device<int>(64, queue);
        queue.parallel_for(sycl::nd_range<1>(4, 4), [=](item it) SYCL_ESIMD_KERNEL {
            esimd::slm_init<256>();
            const int own = it.get_local_id(0);
            esimd::slm_block_store(64 * own, esimd::simd<int, 16>(own, 1));
            if (!wrong) esimd::barrier();
            esimd::slm_block_load<int, 16>(64 * (3 - own)).copy_to(out + 16 * own);
        });
    });
}

CASE(one_element_of_a_vector, "build=optimised ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    finds({"error[uninitialised]", "at offset 124"}, [](sycl::queue &queue, bool wrong) {
        int *in = sycl::malloc_device<int>(32, queue), *out = sycl::malloc_shared<int>(16, queue);
        queue.memset(in, 0, 31 * sizeof(int));
        queue.single_task([=]() SYCL_ESIMD_KERNEL {
            esimd::simd<int, 32> doubled = esimd::simd<int, 32>(in) * 3;
            esimd::simd<int, 16>(doubled.select<16, 2>(wrong)).copy_to(out);
        });
    });
}

template <class T> static auto global(T *pointer) {
    return sycl::address_space_cast<sycl::access::address_space::global_space, sycl::access::decorated::no>(pointer);
}

// Each of two sub-groups adds a product to a tile of `sums`, and stores it in a tile of `out`.
static void multiply(sycl::queue &queue, float *sums, int distance) {
    using matrix::joint_matrix, matrix::layout, matrix::use, sycl::half, sycl::sub_group;
    half *ones = sycl::malloc_device<half>(256, queue);
    float *out = sycl::malloc_shared<float>(256, queue);
    queue.fill(ones, half(1), 256);
    queue.parallel_for(sycl::nd_range<1>(32, 32), [=](item it) [[sycl::reqd_sub_group_size(16)]] {
        const sub_group team = it.get_sub_group();
        joint_matrix<sub_group, half, use::a, 8, 16, layout::row_major> a;
        joint_matrix<sub_group, half, use::b, 16, 16, layout::row_major> b;
        joint_matrix<sub_group, float, use::accumulator, 8, 16> c;
        joint_matrix_load(team, a, global(ones), 16);
        joint_matrix_load(team, b, global(ones), 16);
        joint_matrix_load(team, c, global(sums), 16, layout::row_major);
        for (int i = 0; i <= team.get_group_linear_id(); i++) joint_matrix_mad(team, c, a, b, c);
        joint_matrix_store(team, c, global(out + distance * team.get_group_linear_id()), 16, layout::row_major);
    });
}

CASE(tiles_overlap, "build=optimised ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    finds({"error[race]", "work-item [16, 0, 0]"}, [](sycl::queue &queue, bool wrong) {
        float *sums = sycl::malloc_device<float>(128, queue);
        queue.fill(sums, 0.f, 128);
        multiply(queue, sums, wrong ? 112 : 128);
    });
}

CASE(sums_start_from_nothing, "build=optimised ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    finds({"error[uninitialised]", "at offset 508"}, [](sycl::queue &queue, bool wrong) {
        float *sums = sycl::malloc_device<float>(128, queue);
        queue.fill(sums, 0.f, 128 - wrong);
        multiply(queue, sums, 128);
    });
}
#endif
