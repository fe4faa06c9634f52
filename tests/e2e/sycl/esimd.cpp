// Explicit SIMD and invoke_simd, each checked against plain host code.
// build simd: -fsycl -O2 -w -fp-model=precise -fsycl-device-code-split=per_kernel -fno-sycl-device-code-split-esimd -Xclang -fsycl-allow-func-ptr
// build surfaces: -fsycl -O2 -w -fsycl-device-code-split=per_kernel -fno-sycl-esimd-force-stateless-mem -DSURFACES
#include "esimd.h"

#include <sycl/ext/oneapi/experimental/invoke_simd.hpp>

namespace experimental = sycl::ext::oneapi::experimental;

// Each thread turns a row round through its neighbour's share of two local arrays.
CASE(accessors, "build=simd", "build=surfaces") {
    sycl::queue queue;
    std::vector<int> first(64), second(64, 1000);
    for (int i = 0; i < 64; i++) first[i] = i;
    {
        sycl::buffer one(first), other(second);
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor source(one, handler, sycl::read_only);
            sycl::accessor target(other, handler, sycl::read_write);
            sycl::local_accessor<int> values(32, handler), bias(32, handler);
            handler.parallel_for(sycl::nd_range<1>(4, 2), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
                uint32_t own = item.get_local_id(0) * 64, row = item.get_global_id(0) * 64;
                simd<uint32_t, 16> backwards(60, -4);
                esimd::block_store(values, own, esimd::block_load<int, 16>(source, row));
                esimd::block_store(bias, own, esimd::gather<int, 16>(target, simd<uint32_t, 16>(backwards + row)));
                esimd::barrier();
                simd<int, 16> turned = esimd::gather<int, 16>(values, simd<uint32_t, 16>(backwards + (64 - own)));
                esimd::block_store(target, row, simd<int, 16>(turned + esimd::block_load<int, 16>(bias, own)));
            });
        });
    }
    for (int i = 0; i < 64; i++) EQUAL(second[i], 1000 + (i ^ 31));
}

#ifndef SURFACES

ESIMD_PRIVATE simd<float, 256> tile;

// Gauss-Jordan elimination of a matrix that stays in registers, as oneMKL's kernels keep theirs.
CASE(elimination, "build=simd") {
    sycl::queue queue;
    auto entry = [](int i) { return i / 16 % 16 == i % 16 ? 40.0f : float(i * 7 % 5) - 2; };
    float *matrices = filled<float>(queue, 3 * 256, entry);
    queue.parallel_for(3, [=](sycl::id<1> id) SYCL_ESIMD_KERNEL {
        tile = simd<float, 256>(matrices + 256 * id[0]);
        for (int pivot = 0; pivot < 15; pivot++) {
            simd<float, 16> row = tile.select<16, 1>(16 * pivot), column = tile.select<16, 16>(pivot);
            row /= float(row[pivot]);
            simd<float, 256> rest = tile;
            tile = rest - column.replicate_vs_w_hs<16, 1, 16, 0>(0) * row.replicate<16>();
            tile.select<16, 1>(16 * pivot) = row;
        }
        simd<float, 16>(tile.select<16, 16>(15)).copy_to(matrices + 256 * id[0]);
    }).wait();
    for (int row = 0; row < 3 * 16; row++) {
        float sum = 0, *solution = matrices + row / 16 * 256;
        for (int k = 0; k < 15; k++) sum += entry(16 * row + k) * solution[k];
        CHECK(row % 16 == 15 || std::abs(sum - entry(16 * row + 15)) < 1e-4);
    }
}

// Three threads count into local memory, and signal a fourth, which adds the counts to the total.
CASE(histogram, "build=simd") {
    sycl::queue queue;
    auto key = [](int i) { return i * i % 23; };
    uint8_t *keys = filled<uint8_t>(queue, 5 * 64, key);
    uint32_t *total = filled<uint32_t>(queue, 16, zero);
    queue.parallel_for(sycl::nd_range<1>(20, 4), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
        using esimd::atomic_op;
        esimd::slm_init<64>();
        esimd::named_barrier_init<2>();
        bool is_consumer = item.get_local_id(0) == 0;
        if (is_consumer) esimd::slm_block_store(0, simd<uint32_t, 16>(0));
        esimd::barrier();
        simd<uint32_t, 16> own = esimd::gather<uint8_t, 16>(keys, simd<uint32_t, 16>(item.get_global_id(0) * 16, 1));
        if (!is_consumer) esimd::slm_atomic_update<atomic_op::inc, uint32_t, 16>(simd<uint32_t, 16>(own * 4), own < 16);
        esimd::named_barrier_signal(1, is_consumer ? 2 : 1, 3, 1);
        if (!is_consumer) return;
        esimd::named_barrier_wait(1);
        esimd::atomic_update<atomic_op::add>(total, simd<uint32_t, 16>(0, 4), esimd::slm_block_load<uint32_t, 16>(0), esimd::simd_mask<16>(1));
    }).wait();
    for (int i = 0; i < 5 * 64; i++)
        if (i % 64 >= 16 && key(i) < 16) total[key(i)]--;
    for (int i = 0; i < 16; i++) EQUAL(total[i], 0);
}

[[intel::device_indirectly_callable]] SYCL_EXTERNAL experimental::simd<int, 16> __regcall
running_sums(experimental::simd<int, 16> values, int *calls) SYCL_ESIMD_FUNCTION {
    simd<int, 16> sums = values;
    for (int i = 1; i < 16; i++) sums[i] = sums[i] + sums[i - 1];
    esimd::atomic_update<esimd::atomic_op::inc, uint32_t, 1>((uint32_t *)calls, simd<uint32_t, 1>(0), esimd::simd_mask<1>(1));
    return sums;
}

// The kernel states no sub-group size, so the function's vectors decide it.
CASE(one_call_for_a_sub_group, "build=simd") {
    sycl::queue queue;
    int *sums = filled<int>(queue, 96, zero), *calls = filled<int>(queue, 1, zero);
    queue.parallel_for(sycl::nd_range<1>(96, 48), [=](sycl::nd_item<1> item) {
        int i = item.get_global_id(0);
        sums[i] = experimental::invoke_simd(item.get_sub_group(), running_sums, i, experimental::uniform{calls});
    }).wait();
    for (int i = 0; i < 96; i++) EQUAL(sums[i], (i % 16 + 1) * (2 * i - i % 16) / 2);
    EQUAL(*calls, 6);
}

CASE(sub_groups_of_another_size, "build=simd") {
    sycl::queue queue;
    int *sums = filled<int>(queue, 32, zero);
    says("sub-groups of [16, 32], which one kernel and its calls of invoke_simd need");
    try {
        queue.parallel_for(sycl::nd_range<1>(32, 32), [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
            sums[1] = experimental::invoke_simd(item.get_sub_group(), running_sums, 1, experimental::uniform{sums});
        }).wait();
        CHECK(!"the kernel was built");
    } catch (const sycl::exception &) {
    }
}

[[intel::device_indirectly_callable]] SYCL_EXTERNAL void __regcall meet(uint32_t *arrived, int *own) SYCL_ESIMD_FUNCTION {
    esimd::named_barrier_init<2>();
    esimd::atomic_update<esimd::atomic_op::inc, uint32_t, 1>(arrived, simd<uint32_t, 1>(0), esimd::simd_mask<1>(1));
    esimd::named_barrier_signal(1, 0, 4, 4);
    esimd::named_barrier_wait(1);
    *own += *arrived;
}

// Nothing implies a size, so the sub-groups are the card's smallest, and there are four.
CASE(only_uniform_arguments, "build=simd") {
    sycl::queue queue;
    uint32_t *arrived = filled<uint32_t>(queue, 1, zero);
    int *seen = filled<int>(queue, 64, zero);
    queue.parallel_for(sycl::nd_range<1>(64, 64), [=](sycl::nd_item<1> item) {
        // The pointer passes through memory, as all do in unoptimised code.
        int own = 100, *volatile pointer = &own;
        experimental::invoke_simd(item.get_sub_group(), meet, experimental::uniform{arrived}, experimental::uniform<int *>{pointer});
        seen[item.get_global_id(0)] = own;
    }).wait();
    for (int i = 0; i < 64; i++) EQUAL(seen[i], 104);
}

// Draws a ticket for its sub-group, and gives the next sub-group's once all have drawn.
[[intel::device_indirectly_callable]] SYCL_EXTERNAL experimental::simd<int, 16> __regcall
next_ticket(experimental::simd<int, 16> lanes, uint32_t *drawn, int *tickets, int own) SYCL_ESIMD_FUNCTION {
    simd<uint32_t, 1> ticket = esimd::atomic_update<esimd::atomic_op::inc, uint32_t, 1>(drawn, simd<uint32_t, 1>(0), esimd::simd_mask<1>(1));
    (simd<int, 16>(lanes) + 100 * int(ticket[0])).copy_to(tickets + 16 * own);
    if (own == 0) experimental::printf("drawn\n");
    esimd::barrier();
    return simd<int, 16>(tickets + 16 * ((own + 1) % 3));
}

CASE(one_call_with_a_barrier, "build=simd") {
    sycl::queue queue;
    int *tickets = filled<int>(queue, 48, zero), *seen = filled<int>(queue, 48, zero);
    uint32_t *drawn = filled<uint32_t>(queue, 1, zero);
    int output = dup(1);
    FILE *printed = tmpfile();
    dup2(fileno(printed), 1);
    queue.parallel_for(sycl::nd_range<1>(48, 48), [=](sycl::nd_item<1> item) {
        using experimental::uniform;
        int i = item.get_global_id(0);
        seen[i] = experimental::invoke_simd(item.get_sub_group(), next_ticket, i % 16, uniform{drawn}, uniform{tickets}, uniform{i / 16});
    }).wait();
    fflush(stdout);
    dup2(output, 1);
    EQUAL(lseek(fileno(printed), 0, SEEK_END), strlen("drawn\n"));
    EQUAL(*drawn, 3);
    EQUAL(1 << tickets[0] / 100 | 1 << tickets[16] / 100 | 1 << tickets[32] / 100, 7);
    for (int i = 0; i < 48; i++) EQUAL(seen[i], tickets[(i + 16) % 48 / 16 * 16] + i % 16);
}

// Each thread waits for the next, which is in another work-group for every fourth.
template <class Wait> static void relay(Wait wait) {
    sycl::queue queue;
    constexpr int THREADS = 400;
    int *rows = filled<int>(queue, 16 * (THREADS + 1), [](int i) { return i >= 16 * THREADS; });
    queue.parallel_for(sycl::nd_range<1>(THREADS, 4), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
        int *own = rows + 16 * item.get_global_id(0);
        simd<int, 16>(wait(own + 16) + 1).copy_to(own);
    }).wait();
    EQUAL(rows[0], THREADS + 1);
}

// To wait without an atomic is a race, but one that ends on a card.
CASE(waiting_in_loops_that_look_like_work, "build=simd", "build=simd ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak;race ZEMOCK_SHUFFLE=1") {
    relay([](int *next) SYCL_ESIMD_FUNCTION {
        simd<int, 16> seen = 0;
        while ((seen == 0).any()) seen = esimd::load_2d<int, 16>(next, 63, 0, 63, 0, 0);
        return seen;
    });
    relay([](int *next) SYCL_ESIMD_FUNCTION {
        simd<int, 16> seen = 0;
        for (uint32_t i = 0; (seen == 0).any(); i++) {
            seen = esimd::gather<int, 16>(next, simd<uint32_t, 16>(i % 16 * 4));
            esimd::block_store(next - 16, simd<int, 16>(0));
        }
        return seen;
    });
}

CASE(waiting_by_plain_loads, "build=simd", "build=simd ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak;race ZEMOCK_SHUFFLE=1") {
    static constexpr esimd::properties UNCACHED{esimd::cache_hint_L1<esimd::cache_hint::uncached>, esimd::cache_hint_L2<esimd::cache_hint::uncached>};
    relay([](int *next) SYCL_ESIMD_FUNCTION {
        simd<int, 16> seen = 0;
        while ((seen == 0).any()) seen |= esimd::block_load<int, 16>(next, UNCACHED);
        return seen;
    });
    relay([](int *next) SYCL_ESIMD_FUNCTION {
        simd<int, 16> seen = 0;
        while ((seen == 0).any()) seen = esimd::gather<int, 16>(next, simd<uint32_t, 16>(0, 4), seen == 0, seen);
        return seen;
    });
    relay([](int *next) SYCL_ESIMD_FUNCTION {
        for (int tries = 0; tries < 1 << 30 && *next == 0; tries++) esimd::fence();
        return *next;
    });
}

CASE(hardware_is_refused_by_name, "build=simd") {
    sycl::queue queue;
    int *word = filled<int>(queue, 16, zero);
    says("a raw send to the hardware (llvm.genx.raw.send2*) is not supported");
    is_refused(queue, [=]() SYCL_ESIMD_KERNEL { esimd::raw_send<4, 12, 1>(simd<int, 16>(word), 0, 0); });
    says("the LSC data size u16u32h is not supported");
    is_refused(queue, [=]() SYCL_ESIMD_KERNEL {
        namespace lsc = sycl::ext::intel::experimental::esimd;
        lsc::lsc_gather<int, 1, lsc::lsc_data_size::u16u32h>(word, simd<uint32_t, 16>(0, 2)).copy_to(word);
    });
    says("inline assembly is not supported");
    is_refused(queue, [=] {
#ifdef __SYCL_DEVICE_ONLY__
        asm("mov (M1, 16) %0(0,0)<1> 0x7:d" : "=rw"(*word));
#else
        *word = 7;
#endif
    });
}

#endif
