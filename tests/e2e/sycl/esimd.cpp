// Explicit SIMD and invoke_simd, each checked against plain host code.
// build simd: -fsycl -O2 -w -fp-model=precise -fsycl-device-code-split=per_kernel -fno-sycl-device-code-split-esimd -Xclang -fsycl-allow-func-ptr
// build surfaces: -fsycl -O2 -w -fsycl-device-code-split=per_kernel -fno-sycl-esimd-force-stateless-mem -DSURFACES
#include "../case.h"

#include <sycl/sycl.hpp>

#include <sycl/ext/intel/esimd.hpp>
#include <sycl/ext/oneapi/experimental/invoke_simd.hpp>

namespace esimd = sycl::ext::intel::esimd;
namespace experimental = sycl::ext::oneapi::experimental;
using esimd::simd;

template <class T, class Make> static T *filled(sycl::queue &queue, int count, Make make) {
    T *values = sycl::aligned_alloc_shared<T>(64, count, queue);
    for (int i = 0; i < count; i++) values[i] = make(i);
    return values;
}

static int zero(int) { return 0; }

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

CASE(bits_and_saturation, "build=simd") {
    sycl::queue queue;
    int *input = filled<int>(queue, 32, [](int i) { return (i * i * i - 4096) * (i % 3 ? 1 : -40); });
    int *output = filled<int>(queue, 6 * 32, zero);
    queue.single_task([=]() SYCL_ESIMD_KERNEL {
        using esimd::bfn_t;
        simd<int, 32> x(input), lane(0, 1);
        simd<int, 32>(esimd::saturate<int16_t>(x)).copy_to(output);
        simd<int, 32>(esimd::saturate<uint8_t>(simd<float, 32>(x))).copy_to(output + 32);
        esimd::bfn<(bfn_t::x & ~bfn_t::y) ^ bfn_t::z>(x, lane, simd<int, 32>(0x5a5)).copy_to(output + 64);
        esimd::fbh(x).copy_to(output + 96);
        esimd::ror<int>(x, lane).copy_to(output + 128);
        simd<int, 32> chosen = lane;
        chosen.merge(x, esimd::unpack_mask<32>(esimd::pack_mask(x < 0) >> 1));
        chosen.copy_to(output + 160);
    }).wait();
    for (int i = 0; i < 32; i++) {
        int x = input[i];
        EQUAL(output[i], std::clamp(x, -32768, 32767));
        EQUAL(output[32 + i], std::clamp(x, 0, 255));
        EQUAL(output[64 + i], (x & ~i) ^ 0x5a5);
        EQUAL(output[96 + i], x == 0 ? -1 : __builtin_clz(x < 0 ? ~x : x));
        EQUAL(output[128 + i], int(__builtin_rotateright32(x, i)));
        EQUAL(output[160 + i], i < 31 && input[i + 1] < 0 ? x : i);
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

// The last two rows of A lie outside its surface, and so are zeros.
CASE(matrix_product, "build=simd") {
    sycl::queue queue;
    auto of_a = [](int i) { return i % 11 - 5; };
    auto of_b = [](int i) { return i % 7 - 3; };
    sycl::half *a = filled<sycl::half>(queue, 6 * 32, of_a), *b = filled<sycl::half>(queue, 16 * 32, of_b);
    float *c = filled<float>(queue, 8 * 16, zero);
    queue.single_task([=]() SYCL_ESIMD_KERNEL {
        simd<sycl::half, 128> rows = esimd::load_2d<sycl::half, 16, 8>(a, 63, 5, 63, 16, 0);
        simd<sycl::half, 256> columns = esimd::load_2d<sycl::half, 16, 16, 1, false, true>(b, 63, 15, 63, 0, 0);
        esimd::store_2d<float, 16, 8>(c, 63, 7, 63, 0, 0, esimd::xmx::dpas<8, 8, float>(columns, rows));
    }).wait();
    for (int i = 0; i < 8 * 16; i++) {
        int sum = 0;
        for (int k = 0; k < 16 && i / 16 < 6; k++) sum += of_a(i / 16 * 32 + 16 + k) * of_b(k * 32 + i % 16);
        EQUAL(int(c[i]), sum);
    }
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

template <class Kernel> static void is_refused(sycl::queue &queue, Kernel kernel) {
    try {
        queue.single_task(kernel).wait();
        CHECK(!"the kernel was built");
    } catch (const sycl::exception &) {
    }
}

CASE(hardware_is_refused_by_name, "build=simd") {
    sycl::queue queue;
    int *word = filled<int>(queue, 16, zero);
    says("a raw send to the hardware (llvm.genx.raw.send2*) is not supported");
    is_refused(queue, [=]() SYCL_ESIMD_KERNEL { esimd::raw_send<4, 12, 1>(simd<int, 16>(word), 0, 0); });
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
