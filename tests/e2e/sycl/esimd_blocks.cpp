// The matrix products and the rectangular blocks of explicit SIMD, each checked against plain host code.
// build simd: -fsycl -O2 -w -fp-model=precise -fsycl-device-code-split=per_kernel
#include "esimd.h"

namespace xmx = esimd::xmx;
namespace lsc = sycl::ext::intel::experimental::esimd;
using sycl::ext::oneapi::bfloat16;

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

static int of_a(int row, int k) { return (3 * row + k) % 5 - 2; }
static int of_b(int k, int column) { return (k + k * column) % 3 - 1; }

// Small whole numbers, whose sums are exact in every precision.
template <class Sum, class Factor, int M, int N> struct Product {
    static constexpr int PACKED = 4 / sizeof(Factor), K = 8 * PACKED;
    Factor *a, *b;
    Sum *c;

    Product(sycl::queue &queue)
        : a(filled<Factor>(queue, M * K, [](int i) { return float(of_a(i / K, i % K)); })),
          b(filled<Factor>(queue, K * N, [](int i) { return float(of_b(i / (PACKED * N) * PACKED + i % PACKED, i / PACKED % N)); })),
          c(filled<Sum>(queue, 4 * M * N, [](int i) { return float(i % 7); })) {}

    void check(int threads) const {
        for (int i = 0; i < threads * M * N; i++) {
            int sum = i % 7;
            for (int k = 0; k < K; k++) sum += of_a(i / N % M, k) * of_b(k, i % N);
            EQUAL(int(float(c[i])), sum);
        }
    }
};

template <class Sum, class Factor, int M> static void multiplies(sycl::queue &queue) {
    Product<Sum, Factor, M, 16> p(queue);
    queue.single_task([=]() SYCL_ESIMD_KERNEL {
        constexpr int K = decltype(p)::K;
        xmx::dpas<8, M, Sum>(simd<Sum, M * 16>(p.c), simd<Factor, K * 16>(p.b), simd<Factor, M * K>(p.a)).copy_to(p.c);
    }).wait();
    p.check(1);
}

CASE(precisions, "build=simd") {
    sycl::queue queue;
    multiplies<float, lsc::tfloat32, 8>(queue);
    multiplies<float, bfloat16, 3>(queue);
    multiplies<bfloat16, bfloat16, 8>(queue);
    multiplies<sycl::half, sycl::half, 1>(queue);
    multiplies<int, int8_t, 5>(queue);
}

// Each thread of a pair gives half of A.
template <int M> static void multiplies_in_pairs(sycl::queue &queue) {
    Product<float, sycl::half, M, 8> p(queue);
    queue.parallel_for(sycl::nd_range<1>(4, 4), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
        int thread = item.get_local_id(0);
        simd<sycl::half, M * 8> half_of_a(p.a + thread % 2 * M * 8);
        simd<sycl::half, 128> b(p.b);
        simd<float, M * 8> c(p.c + thread * M * 8);
        if (thread < 2) c = xmx::dpasw<8, M>(c, b, half_of_a);
        else c += xmx::dpasw<8, M, float>(b, half_of_a);
        c.copy_to(p.c + thread * M * 8);
    }).wait();
    p.check(4);
}

CASE(fused_threads, "build=simd on=arc-a770") {
    sycl::queue queue;
    multiplies_in_pairs<8>(queue);
    multiplies_in_pairs<2>(queue);
}

CASE(no_fused_threads, "build=simd on=max1550", "build=simd on=arc-b580") {
    sycl::queue queue;
    int8_t *bytes = filled<int8_t>(queue, 256, zero);
    says("dpasw");
    is_refused(queue, [=]() SYCL_ESIMD_KERNEL { xmx::dpasw<8, 8, int>(simd<int8_t, 256>(bytes), simd<int8_t, 128>(bytes)).copy_to((int *)bytes); });
}

static int pattern(int i) { return i * 7 % 251; }

// The last columns and rows lie outside a region of 64 bytes by 8.
template <int WIDTH, int HEIGHT> static void loads_two_blocks(int x = 44) {
    constexpr int y = 6;
    sycl::queue queue;
    uint8_t *region = filled<uint8_t>(queue, 8 * 80, pattern), *blocks = filled<uint8_t>(queue, 2 * WIDTH * HEIGHT, zero);
    queue.single_task([=]() SYCL_ESIMD_KERNEL { esimd::load_2d<uint8_t, WIDTH, HEIGHT, 2>(region, 63, 7, 79, x, y).copy_to(blocks); }).wait();
    for (int i = 0; i < 2 * WIDTH * HEIGHT; i++) {
        int column = x + i / (WIDTH * HEIGHT) * WIDTH + i % WIDTH, row = y + i / WIDTH % HEIGHT;
        EQUAL(blocks[i], column < 64 && row < 8 ? pattern(80 * row + column) : 0);
    }
}

CASE(padded_blocks, "build=simd") {
    loads_two_blocks<12, 2>();
    loads_two_blocks<12, 4>();
}

template <int WIDTH, int HEIGHT> static void is_reported(const char *restriction, int x = 44) {
    says("error[block-layout]*%s", restriction);
    says("kernel: loads_two_blocks<%d, %d>", WIDTH, HEIGHT);
    says("device: card 0");
    loads_two_blocks<WIDTH, HEIGHT>(x);
}

// They give what the program meant, and a finding.
CASE(blocks_that_a_card_would_not_load, "build=simd ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak") {
    is_reported<12, 3>("the blocks are 96 bytes apart");
    is_reported<16, 5>("the blocks are 80 bytes apart");
    is_reported<12, 4>("the x coordinate 2 is not a multiple of 4", 2);
    says("errors: 3");
}

// The corner of a matrix, transposed in place.
CASE(descriptors, "build=simd") {
    sycl::queue queue;
    int *matrix = filled<int>(queue, 16 * 16, pattern);
    queue.single_task([=]() SYCL_ESIMD_KERNEL {
        lsc::config_2d_mem_access<int, 8, 8, 1> block(matrix, 63, 15, 63, 8, 0);
        lsc::lsc_prefetch_2d<int, 8, 8, 1, false, false, esimd::cache_hint::cached, esimd::cache_hint::cached>(block);
        simd<int, 64> turned = lsc::lsc_load_2d<int, 8, 8, 1, true>(block);
        lsc::lsc_store_2d(block.set_x(0).set_y(8), turned);
    }).wait();
    for (int i = 0; i < 16 * 16; i++) EQUAL(matrix[i], pattern(i / 16 >= 8 && i % 16 < 8 ? i % 16 * 16 + i / 16 : i));
}

// The block is read across the top left corner of one image, and written across the bottom right of another.
CASE(media_blocks, "build=simd on=arc-a770") {
    sycl::queue queue;
    std::vector<uint8_t> from(32 * 8), to(32 * 8, 255);
    for (int i = 0; i < 32 * 8; i++) from[i] = pattern(i);
    {
        auto image = [](auto &bytes) { return sycl::image<2>(bytes.data(), sycl::image_channel_order::rgba, sycl::image_channel_type::unsigned_int8, sycl::range<2>(8, 8)); };
        sycl::image<2> one = image(from), other = image(to);
        queue.submit([&](sycl::handler &handler) {
            auto source = one.get_access<sycl::uint4, sycl::access::mode::read>(handler);
            auto target = other.get_access<sycl::uint4, sycl::access::mode::write>(handler);
            handler.single_task([=]() SYCL_ESIMD_KERNEL {
                esimd::media_block_store<uint8_t, 5, 16>(target, 20, 4, esimd::media_block_load<uint8_t, 5, 16>(source, -8, -1));
                esimd::media_block_store<uint8_t, 3, 4>(target, 0, 0, esimd::media_block_load<uint8_t, 3, 4>(source, 5, 2));
            });
        });
    }
    for (int i = 0; i < 32 * 8; i++) {
        int x = i % 32, y = i / 32, expected = 255;
        if (x >= 20 && y >= 4) expected = from[32 * std::max(y - 5, 0) + x % 4];
        if (x < 4 && y < 3) expected = from[32 * (y + 2) + x + 5];
        EQUAL(to[i], expected);
    }
}
