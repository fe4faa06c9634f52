// joint_matrix. Inputs are small integers, so every sum is exact.
// build optimised: -fsycl -O2
// build plain: -fsycl -O0
#include "../case.h"

#include <sycl/detail/core.hpp>
#include <sycl/ext/oneapi/matrix/matrix.hpp>
#include <sycl/usm.hpp>

using namespace sycl::ext::oneapi::experimental::matrix;
namespace intel = sycl::ext::intel::experimental::matrix;
using sycl::half, sycl::sub_group, sycl::ext::oneapi::bfloat16;
using item = sycl::nd_item<1>;

template <class T> static T *filled(sycl::queue &queue, int count, int period) {
    T *memory = sycl::malloc_shared<T>(count, queue);
    for (int i = 0; i < count; i++) memory[i] = T(i * 5 % period - period / 2);
    return memory;
}

template <class T> static auto global(T *pointer) {
    return sycl::address_space_cast<sycl::access::address_space::global_space, sycl::access::decorated::no>(pointer);
}

// Where an element of a matrix of `rows` by `columns` is.
template <class T> static constexpr int place(layout order, int rows, int columns, int row, int column) {
    const int pack = order == layout::ext_intel_packed ? 4 / sizeof(T) : 1;
    return order == layout::col_major ? column * rows + row : (row / pack * columns + column) * pack + row % pack;
}

// C += A * B in `steps` of K. Then each element adds its own coordinates.
template <class Input, class T, class Sum, int M, int N, int K, layout OfA, layout OfB, layout OfC, int Lanes> static void product(int steps = 2) {
    sycl::queue queue;
    const int depth = steps * K;
    T *a = filled<T>(queue, M * depth, 7), *b = filled<T>(queue, depth * N, 3);
    Sum *c = filled<Sum>(queue, M * N, 11), *before = filled<Sum>(queue, M * N, 11);
    queue.parallel_for(sycl::nd_range<1>(Lanes, Lanes), [=](item it) [[sycl::reqd_sub_group_size(Lanes)]] {
        const sub_group group = it.get_sub_group();
        joint_matrix<sub_group, Input, use::a, M, K, OfA> left;
        joint_matrix<sub_group, Input, use::b, K, N, OfB> right;
        joint_matrix<sub_group, Sum, use::accumulator, M, N> sums;
        joint_matrix_load(group, sums, global(c), N, layout::row_major);
        for (int k = 0; k < depth; k += K) {
            joint_matrix_load(group, left, global(a + place<T>(OfA, M, depth, 0, k)), OfA == layout::col_major ? M : depth);
            joint_matrix_load(group, right, global(b + place<T>(OfB, depth, N, k, 0)), place<T>(OfB, depth, N, 0, OfB == layout::col_major ? 1 : N));
            joint_matrix_mad(group, sums, left, right, sums);
        }
        intel::joint_matrix_apply(group, sums, [](Sum &sum, size_t row, size_t column) { sum += Sum(int(3 * row + column)); });
        joint_matrix_store(group, sums, global(c), OfC == layout::col_major ? M : N, OfC);
    }).wait();
    for (int m = 0; m < M; m++)
        for (int n = 0; n < N; n++) {
            int sum = int(before[m * N + n]) + 3 * m + n;
            for (int k = 0; k < depth; k++) sum += int(a[place<T>(OfA, M, depth, m, k)]) * int(b[place<T>(OfB, depth, N, k, n)]);
            EQUAL(int(c[place<Sum>(OfC, M, N, m, n)]), sum);
        }
}

constexpr layout rows = layout::row_major, columns = layout::col_major, packed = layout::ext_intel_packed;

CASE(products_on_units_of_16, "build=optimised", "build=plain", "build=optimised on=arc-b580 SYCL_UR_USE_LEVEL_ZERO_V2=1") {
    product<int8_t, int8_t, int, 8, 16, 32, columns, columns, columns, 32>();
    product<precision::tf32, float, float, 3, 16, 8, rows, rows, columns, 16>();
    product<half, half, half, 1, 64, 32, rows, rows, rows, 16>();
    product<bfloat16, bfloat16, float, 32, 64, 32, rows, packed, rows, 16>();
}

CASE(products_on_units_of_8, "build=optimised on=arc-a770") {
    product<bfloat16, bfloat16, float, 32, 32, 16, rows, packed, rows, 8>();
}

using Tile = joint_matrix<sub_group, float, use::accumulator, 8, 16>;

// An array that is indexed at run time, local memory, the edges of a region, and no required sub-group size.
CASE(checked_accesses_of_an_array_of_matrices, "build=optimised", "build=plain") {
    constexpr int height = 13, width = 12;
    sycl::queue queue;
    float *in = filled<float>(queue, height * 16, 13), *out = filled<float>(queue, 16 * 16, 1);
    queue.submit([&, count = 2](sycl::handler &handler) {
        sycl::local_accessor<float> shared(8 * 16, handler);
        handler.parallel_for(sycl::nd_range<1>(16, 16), [=](item it) {
            const sub_group group = it.get_sub_group();
            const auto local = shared.get_multi_ptr<sycl::access::decorated::no>();
            Tile tiles[2], extra;
            joint_matrix_prefetch<8, 16>(group, in + (1 << 30), 16, rows, sycl::ext::oneapi::experimental::properties{sycl::ext::oneapi::experimental::prefetch_hint_L1});
            for (int i = 0; i < count; i++) intel::joint_matrix_load_checked(group, tiles[i], global(in), 16, rows, height, width, 8 * i, 0);
            for (int i = 0; i < count; i++) {
                intel::joint_matrix_fill_checked(group, extra, 100, 10, 5, 8 * i, 0);
                joint_matrix_apply(group, tiles[i], extra, [](float &sum, float &more) { sum += more + 1; });
                joint_matrix_store(group, tiles[i], local, 16, rows);
                joint_matrix_load(group, extra, local, 16, rows);
                intel::joint_matrix_store_checked(group, extra, global(out), 16, rows, 15, 14, 8 * i, 0);
            }
        });
    }).wait();
    for (int i = 0; i < 16 * 16; i++) {
        const auto within = [=](int bottom, int right) { return i / 16 < bottom && i % 16 < right; };
        EQUAL(int(out[i]), within(15, 14) ? 1 + 100 * within(10, 5) + (within(height, width) ? int(in[i]) : 0) : 0);
    }
}

struct State {
    int tag;
    Tile tiles[3];
    joint_matrix<sub_group, float, use::accumulator, 1, 64> wide;
};

// These see only pointers, and sizes that are not constants.
[[gnu::noinline]] static void clear(void *target, size_t size) { __builtin_memset(target, 0, size); }
[[gnu::noinline]] static void move(void *target, const void *source, size_t size) { __builtin_memmove(target, source, size); }
template <class T> [[gnu::noinline]] static void assign(T &target, const T &source) { __builtin_memcpy((void *)&target, &source, sizeof target); }

[[gnu::noinline]] static void number_from(sub_group group, State &state, int first) {
    state.tag = first;
    for (int i = 0; i < 3; i++) joint_matrix_fill(group, state.tiles[i], first + i);
    joint_matrix_fill(group, state.wide, first + 3);
}

// Each copy must keep its values when its source changes.
CASE(matrices_go_with_the_bytes_of_their_structs, "build=optimised", "build=plain") {
    constexpr int size = 8 * 16, expected[] = {21, 21, 20, 11, 12, 0, 0, 0, 0, 12};
    constexpr int count = COUNT(expected);
    sycl::queue queue;
    float *out = filled<float>(queue, (count + 1) * size, 1000);
    queue.parallel_for(sycl::nd_range<1>(16, 16), [=, one = 1](item it) {
        const sub_group group = it.get_sub_group();
        State states[3]{};
        State &source = states[one - 1], &copy = states[one], &cleared = states[one + 1];
        Tile single;
        number_from(group, source, 10);
        assign(copy, source);
        assign(single, source.tiles[2]);
        number_from(group, source, 20);
        __builtin_memmove((void *)&copy.tiles[0], &copy.tiles[1], 2 * sizeof(Tile));
        __builtin_memset((void *)&copy.tiles[2], 0, sizeof(Tile));
        move(&source.tiles[1], &source.tiles[0], one * 2 * sizeof(Tile));
        assign(source.tiles[0], source.tiles[2]);
        joint_matrix_apply(group, source.tiles[1], source.tiles[2], [](float &a, float &b) { std::swap(a, b); });
        number_from(group, cleared, 30);
        clear(&cleared, one * sizeof cleared);

        for (int i = 0; i < 9; i++) joint_matrix_store(group, states[i / 3].tiles[i % 3], global(out + i * size), 16, rows);
        joint_matrix_store(group, single, global(out + 9 * size), 16, rows);
        joint_matrix_apply(group, copy.wide, [&](float &element) { element += copy.tag; });
        joint_matrix_store(group, copy.wide, global(out + count * size), 64, rows);
    }).wait();
    for (int i = 0; i < count * size + 64; i++) EQUAL(int(out[i]), i < count * size ? expected[i / size] : 13 + 10);
}

// `change` moves bytes in a way that the values cannot follow, so the kernel must not end well.
template <class Change> static void loses_values(Change change) {
    sycl::queue queue;
    float *out = filled<float>(queue, 8 * 16, 1);
    try {
        queue.parallel_for(sycl::nd_range<1>(16, 16), [=, one = 1](item it) {
            const sub_group group = it.get_sub_group();
            Tile first, second;
            joint_matrix_fill(group, first, 1);
            joint_matrix_fill(group, second, 2);
            change(group, first, second, one);
            joint_matrix_store(group, first, global(out), 16, rows);
        }).wait();
        CHECK(!"the kernel ended well");
    } catch (const sycl::exception &) {
        puts("passed");
        _exit(0); // SYCL would complain of the lost device as it shuts down
    }
}

CASE(a_matrix_restored_from_a_variable_of_another_type, "build=optimised", "build=plain") {
    says("used a cooperative matrix whose bytes");
    loses_values([](sub_group group, Tile &tile, Tile &, int one) {
        uint32_t saved[2];
        move(saved, &tile, one * sizeof saved);
        joint_matrix_apply(group, tile, [](float &element) { element++; });
        move(&tile, saved, one * sizeof saved);
    });
}

CASE(a_matrix_copied_as_an_integer, "build=optimised", "build=plain") {
    says("used a cooperative matrix whose bytes");
    loses_values([](sub_group, Tile &first, Tile &second, int one) {
        Tile *volatile source = one ? &second : &first;
        *(volatile uint64_t *)&first = *(volatile uint64_t *)source;
    });
}
