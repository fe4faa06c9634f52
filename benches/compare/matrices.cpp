// A product of matrices of side 1,024, by `joint_matrix`.

#include "bench.h"

using namespace sycl::ext::oneapi::experimental::matrix;
using sycl::ext::oneapi::bfloat16;

constexpr size_t side = 1024;

// Each sub-group has a tile of `DOWN` by `ACROSS` matrices of the size that the units take.
template <class T, class Sum, size_t DOWN, size_t ACROSS> static Result tiled(Bench &b) {
  constexpr size_t M = 8, N = 16, K = 32 / sizeof(T);
  T *left = b.array<T>(side * side, 4), *right = b.array<T>(side * side, 4);
  Sum *out = b.array<Sum>(side * side);
  auto global = [](auto *pointer) {
    return address_space_cast<access::address_space::global_space, access::decorated::no>(pointer);
  };
  return b.measure(out, side * side, [&] {
    nd_range<2> grid({side / (M * DOWN), side / ACROSS}, {4, 2 * N});
    b.q.parallel_for(grid, [=](nd_item<2> item) [[sycl::reqd_sub_group_size(16)]] {
      sub_group team = item.get_sub_group();
      size_t row = item.get_global_id(0) * M * DOWN, column = item.get_global_id(1) / N * N * ACROSS;
      joint_matrix<sub_group, Sum, use::accumulator, M, N> sums[DOWN * ACROSS];
#pragma unroll
      for (auto &sum : sums) joint_matrix_fill(team, sum, 0);
      for (size_t k = 0; k < side; k += K) {
        joint_matrix<sub_group, T, use::a, M, K, layout::row_major> lefts[DOWN];
        joint_matrix<sub_group, T, use::b, K, N, layout::row_major> rights[ACROSS];
#pragma unroll
        for (size_t i = 0; i < DOWN; i++) joint_matrix_load(team, lefts[i], global(left + (row + i * M) * side + k), side);
#pragma unroll
        for (size_t j = 0; j < ACROSS; j++) joint_matrix_load(team, rights[j], global(right + k * side + column + j * N), side);
#pragma unroll
        for (size_t i = 0; i < DOWN * ACROSS; i++) joint_matrix_mad(team, sums[i], lefts[i / ACROSS], rights[i % ACROSS], sums[i]);
      }
#pragma unroll
      for (size_t i = 0; i < DOWN * ACROSS; i++) {
        Sum *corner = out + (row + i / ACROSS * M) * side + column + i % ACROSS * N;
        joint_matrix_store(team, sums[i], global(corner), side, layout::row_major);
      }
    });
  });
}

int main(int argc, char **argv) {
  run(argc, argv, {
      {"bfloat16", tiled<bfloat16, float, 1, 1>},
      {"bfloat16_tiles", tiled<bfloat16, float, 4, 2>},
      {"half_tiles", tiled<half, float, 4, 2>},
      {"byte_tiles", tiled<int8_t, int, 4, 2>},
  });
}
