// Kernels in the manner of applications, for any SYCL device. They are written as for a card.

#include "bench.h"

template <class T, access::address_space space = access::address_space::global_space>
using Atomic = atomic_ref<T, memory_order::relaxed, memory_scope::device, space>;

// Molecular dynamics: Lennard-Jones forces over neighbour lists, with a cutoff.
static Result pair_forces(Bench &b) {
  int atoms = 1 << 14, most = 48;
  auto *places = reinterpret_cast<float4 *>(b.array<float>(4 * atoms, 16));
  int *neighbours = b.array<int>(atoms * most, atoms);
  float *forces = b.array<float>(4 * atoms);
  return b.measure(forces, 4 * atoms, [&] {
    b.q.parallel_for(nd_range<1>(atoms, 128), [=](nd_item<1> item) {
      int atom = item.get_global_id(0);
      float4 own = places[atom], force(0);
      for (int k = 0; k < most; k++) {
        float4 other = places[neighbours[k * atoms + atom]];
        float dx = own.x() - other.x(), dy = own.y() - other.y(), dz = own.z() - other.z();
        float square = dx * dx + dy * dy + dz * dz + 1;
        if (square < 200) {
          float inverse = 1 / square, sixth = inverse * inverse * inverse;
          float scale = inverse * sixth * (48 * sixth - 24);
          force += float4(dx * dx, dy * dy, dz * dz, 1) * scale;
        }
      }
      reinterpret_cast<float4 *>(forces)[atom] = force;
    });
  });
}

// Particle mesh: each charge is added to the eight corners of its cell.
static Result spread_charges(Bench &b) {
  int atoms = 1 << 15, side = 64;
  float *places = b.array<float>(3 * atoms, 4 * (side - 1)), *mesh = b.array<float>(side * side * side);
  return b.measure(mesh, side * side * side, [&] {
    b.q.parallel_for(atoms, [=](id<1> atom) {
      float x = places[3 * atom] / 4, y = places[3 * atom + 1] / 4, z = places[3 * atom + 2] / 4;
      int i = x, j = y, k = z;
      for (int corner = 0; corner < 8; corner++) {
        int di = corner & 1, dj = corner >> 1 & 1, dk = corner >> 2;
        float weight = (di ? x - i : 1 + i - x) * (dj ? y - j : 1 + j - y) * (dk ? z - k : 1 + k - z);
        Atomic<float>(mesh[((k + dk) * side + j + dj) * side + i + di]) += weight;
      }
    });
  });
}

// Lattice Boltzmann on a periodic D2Q9 lattice: streams, and then collides.
static Result lattice_boltzmann(Bench &b) {
  int side = 384, cells = side * side;
  float *from = b.array<float>(9 * cells, 50), *to = b.array<float>(9 * cells);
  return b.measure(to, 9 * cells, [&] {
    b.q.parallel_for(nd_range<2>(range<2>(side, side), {2, 64}), [=](nd_item<2> item) {
      int y = item.get_global_id(0), x = item.get_global_id(1);
      int columns[] = {x == 0 ? side - 1 : x - 1, x, x == side - 1 ? 0 : x + 1};
      int rows[] = {y == 0 ? side - 1 : y - 1, y, y == side - 1 ? 0 : y + 1};
      float f[9], density = 1, u = 0, v = 0;
#pragma unroll
      for (int d = 0; d < 9; d++) {
        f[d] = from[d * cells + rows[d / 3] * side + columns[d % 3]];
        density += f[d], u += f[d] * (1 - d % 3), v += f[d] * (1 - d / 3);
      }
      u /= density, v /= density;
#pragma unroll
      for (int d = 0; d < 9; d++) {
        float along = 3 * (u * (1 - d % 3) + v * (1 - d / 3));
        float weight = (d % 3 == 1 ? 4.0f : 1.0f) * (d / 3 == 1 ? 4.0f : 1.0f) / 36;
        float equilibrium = weight * density * (1 + along + 0.5f * along * along - 1.5f * (u * u + v * v));
        to[d * cells + y * side + x] = f[d] + 0.6f * (equilibrium - f[d]);
      }
    });
  });
}

// Lattice gauge theory: a product of two 3 by 3 complex matrices at each site, in double.
static Result gauge_links(Bench &b) {
  size_t sites = 1 << 14;
  double *left = b.array<double>(18 * sites, 9), *right = b.array<double>(18 * sites, 9);
  double *out = b.array<double>(18 * sites);
  return b.measure(out, 18 * sites, [&] {
    b.q.parallel_for(sites, [=](id<1> site) {
      auto at = [&](int row, int column, int part) { return ((row * 3 + column) * 2 + part) * sites + site; };
      for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++) {
          double real = 0, imaginary = 0;
          for (int k = 0; k < 3; k++) {
            real += left[at(i, k, 0)] * right[at(k, j, 0)] - left[at(i, k, 1)] * right[at(k, j, 1)];
            imaginary += left[at(i, k, 0)] * right[at(k, j, 1)] + left[at(i, k, 1)] * right[at(k, j, 0)];
          }
          out[at(i, j, 0)] = real, out[at(i, j, 1)] = imaginary;
        }
    });
  });
}

// A step of the heat equation in three dimensions, which leaves the boundary alone.
static Result heat_3d(Bench &b) {
  int side = 128, plane = side * side, depth = 64;
  float *in = b.array<float>(plane * depth, 100), *out = b.array<float>(plane * depth);
  return b.measure(out, plane * depth, [&] {
    b.q.parallel_for(nd_range<3>(range<3>(depth, side, side), {1, 8, 32}), [=](nd_item<3> item) {
      int z = item.get_global_id(0), y = item.get_global_id(1), x = item.get_global_id(2);
      if (x < 1 || y < 1 || z < 1 || x >= side - 1 || y >= side - 1 || z >= depth - 1) return;
      int at = z * plane + y * side + x;
      float around = in[at - 1] + in[at + 1] + in[at - side] + in[at + side] + in[at - plane] + in[at + plane];
      out[at] = 0.4f * in[at] + 0.1f * around;
    });
  });
}

// A 3 by 3 filter on an image of bytes, whose edges are clamped.
static Result blur_bytes(Bench &b) {
  int side = 1024;
  uint8_t *in = b.array<uint8_t>(side * side, 256), *out = b.array<uint8_t>(side * side);
  return b.measure(out, side * side, [&] {
    b.q.parallel_for(range<2>(side, side), [=](id<2> at) {
      int y = at[0], x = at[1], sum = 0;
      for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++)
          sum += in[sycl::clamp(y + dy, 0, side - 1) * side + sycl::clamp(x + dx, 0, side - 1)];
      out[y * side + x] = sum / 9;
    });
  });
}

// A sparse matrix in compressed rows times a vector, with a sub-group for each row.
static Result sparse_product(Bench &b) {
  int rows = 1 << 14;
  std::vector<int> sums{0};
  for (int row = 0; row < rows; row++) sums.push_back(sums.back() + 20 + row * 37 % 61);
  int *starts = b.upload(sums), *columns = b.array<int>(sums.back(), rows);
  double *entries = b.array<double>(sums.back(), 10), *x = b.array<double>(rows, 10), *y = b.array<double>(rows);
  return b.measure(y, rows, [&] {
    b.q.parallel_for(nd_range<1>(16 * rows, 128), [=](nd_item<1> item) [[sycl::reqd_sub_group_size(16)]] {
      sub_group team = item.get_sub_group();
      int row = item.get_global_id(0) / 16, lane = team.get_local_linear_id();
      double sum = 0;
      for (int k = starts[row] + lane; k < starts[row + 1]; k += 16) sum += entries[k] * x[columns[k]];
      sum = reduce_over_group(team, sum, plus<>());
      if (lane == 0) y[row] = sum;
    });
  });
}

// The update of a conjugate gradient solver, with the norm of its residual as a SYCL reduction.
static Result solver_update(Bench &b) {
  size_t n = 1 << 19;
  double *p = b.array<double>(n, 8), *q = b.array<double>(n, 8), *x = b.array<double>(n, 8);
  double *r = b.array<double>(n, 8), *norm = b.array<double>(1);
  return b.measure(norm, 1, [&] {
    b.q.parallel_for(nd_range<1>(n, 256), reduction(norm, plus<>()), [=](nd_item<1> item, auto &sum) {
      size_t i = item.get_global_id(0);
      x[i] += 0.25 * p[i];
      r[i] -= 0.25 * q[i];
      sum += r[i] * r[i];
    });
  });
}

// Sorts each block of 512 keys in local memory.
static Result bitonic_sort(Bench &b) {
  unsigned n = 1 << 17, size = 256;
  unsigned *in = b.array<unsigned>(n, 1 << 20), *out = b.array<unsigned>(n);
  return b.measure(out, n, [&] {
    b.q.submit([&](handler &h) {
      local_accessor<unsigned> keys(2 * size, h);
      h.parallel_for(nd_range<1>(n / 2, size), [=](nd_item<1> item) {
        unsigned own = item.get_local_id(0), first = 2 * size * item.get_group(0) + own;
        keys[own] = in[first], keys[own + size] = in[first + size];
        for (unsigned run = 1; run <= size; run *= 2)
          for (unsigned step = run; step; step /= 2) {
            group_barrier(item.get_group());
            unsigned at = 2 * own - (own & (step - 1)), low = keys[at], high = keys[at + step];
            if ((low > high) == !(own & run)) keys[at] = high, keys[at + step] = low;
          }
        group_barrier(item.get_group());
        out[first] = keys[own], out[first + size] = keys[own + size];
      });
    });
  });
}

// The first pass of a radix sort: each work-group counts its digits in local memory.
static Result radix_counts(Bench &b) {
  size_t groups = 512, size = 256, each = 8;
  unsigned *keys = b.array<unsigned>(groups * size * each, 1 << 30), *out = b.array<unsigned>(groups * size);
  return b.measure(out, groups * size, [&] {
    b.q.submit([&](handler &h) {
      local_accessor<unsigned> counts(size, h);
      h.parallel_for(nd_range<1>(groups * size, size), [=](nd_item<1> item) {
        size_t own = item.get_local_id(0), group = item.get_group(0);
        counts[own] = 0;
        group_barrier(item.get_group());
        for (size_t k = 0; k < each; k++) {
          unsigned digit = keys[(group * each + k) * size + own] >> 8 & 255;
          Atomic<unsigned, access::address_space::local_space>(counts[digit])++;
        }
        group_barrier(item.get_group());
        out[group * size + own] = counts[own];
      });
    });
  });
}

// A prefix sum of each block: shuffles within sub-groups of 32, and local memory between them.
static Result block_scan(Bench &b) {
  size_t n = 1 << 20, size = 256;
  int *in = b.array<int>(n, 100), *out = b.array<int>(n);
  return b.measure(out, n, [&] {
    b.q.submit([&](handler &h) {
      local_accessor<int> totals(size / 32, h);
      h.parallel_for(nd_range<1>(n, size), [=](nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
        sub_group team = item.get_sub_group();
        int lane = team.get_local_linear_id(), number = team.get_group_linear_id();
        int sum = in[item.get_global_id(0)];
        for (int distance = 1; distance < 32; distance *= 2) {
          int before = shift_group_right(team, sum, distance);
          if (lane >= distance) sum += before;
        }
        if (lane == 31) totals[number] = sum;
        group_barrier(item.get_group());
        for (int earlier = 0; earlier < number; earlier++) sum += totals[earlier];
        out[item.get_global_id(0)] = sum;
      });
    });
  });
}

// Stream compaction: each work-group packs the values that pass a test, by a scan.
static Result compact(Bench &b) {
  size_t n = 1 << 20, size = 256;
  int *in = b.array<int>(n, 100), *out = b.array<int>(n);
  return b.measure(out, n, [&] {
    b.q.parallel_for(nd_range<1>(n, size), [=](nd_item<1> item) {
      int value = in[item.get_global_id(0)], is_kept = value % 3 != 0;
      int place = exclusive_scan_over_group(item.get_group(), is_kept, plus<>());
      if (is_kept) out[item.get_group(0) * size + place] = value;
    });
  });
}

// 32 weights of four bits, with their scale.
struct Block {
  half scale;
  uint8_t pairs[16];
};

// A language model's quantised matrix times a vector, with a sub-group of 32 for each row. Each
// work-item takes one byte of a block, or a whole block.
template <bool BY_BLOCK> static Result quantised_product(Bench &b) {
  int rows = 1024, blocks = 64;
  std::vector<Block> all(rows * blocks);
  for (size_t i = 0; i < all.size(); i++) {
    all[i].scale = 0.25f * (1 + i % 7);
    for (size_t j = 0; j < 16; j++) all[i].pairs[j] = (i * 31 + j * 77) | 0x44;
  }
  Block *weights = b.upload(all);
  float *x = b.array<float>(32 * blocks, 10), *y = b.array<float>(rows);
  return b.measure(y, rows, [&] {
    b.q.parallel_for(nd_range<2>(range<2>(rows, 32), {4, 32}), [=](nd_item<2> item) [[sycl::reqd_sub_group_size(32)]] {
      int row = item.get_global_id(0), lane = item.get_local_id(1);
      float sum = 0;
      for (int block = BY_BLOCK ? lane : lane / 16; block < blocks; block += BY_BLOCK ? 32 : 2) {
        const Block &own = weights[row * blocks + block];
        const float *factors = x + 32 * block;
        auto two = [&](int j) { return ((own.pairs[j] & 15) - 8) * factors[j] + ((own.pairs[j] >> 4) - 8) * factors[j + 16]; };
        float part = BY_BLOCK ? 0 : two(lane % 16);
        if constexpr (BY_BLOCK)
          for (int j = 0; j < 16; j++) part += two(j);
        sum += float(own.scale) * part;
      }
      for (int bit = 16; bit; bit /= 2) sum += permute_group_by_xor(item.get_sub_group(), sum, bit);
      if (lane == 0) y[row] = sum;
    });
  });
}

// Attention's softmax, with a work-group for each row.
static Result softmax(Bench &b) {
  int rows = 512, columns = 1024, size = 128;
  float *in = b.array<float>(rows * columns, 40), *out = b.array<float>(rows * columns);
  return b.measure(out, rows * columns, [&] {
    b.q.parallel_for(nd_range<1>(rows * size, size), [=](nd_item<1> item) {
      size_t first = item.get_group(0) * columns;
      int own = item.get_local_id(0);
      float most = -INFINITY, sum = 0;
      for (int i = own; i < columns; i += size) most = sycl::fmax(most, in[first + i]);
      most = reduce_over_group(item.get_group(), most, maximum<>());
      for (int i = own; i < columns; i += size) sum += out[first + i] = sycl::exp(0.25f * (in[first + i] - most));
      sum = reduce_over_group(item.get_group(), sum, plus<>());
      for (int i = own; i < columns; i += size) out[first + i] /= sum;
    });
  });
}

// Normalises rows of halves by their root mean square, and gates them.
static Result gated_norm(Bench &b) {
  int rows = 2048, columns = 512;
  half *in = b.array<half>(rows * columns, 8), *gates = b.array<half>(columns, 4), *out = b.array<half>(rows * columns);
  return b.measure(out, rows * columns, [&] {
    b.q.parallel_for(nd_range<1>(rows * 32, 32), [=](nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
      int first = item.get_group(0) * columns, lane = item.get_local_id(0);
      float sum = 0;
      for (int i = lane; i < columns; i += 32) sum += float(in[first + i]) * float(in[first + i]);
      float scale = sycl::rsqrt(reduce_over_group(item.get_sub_group(), sum, plus<>()) / columns + 1e-5f);
      for (int i = lane; i < columns; i += 32) {
        float value = in[first + i] * scale;
        out[first + i] = half(value / (1 + sycl::exp(-value))) * gates[i];
      }
    });
  });
}

// Monte Carlo paths of a price, from a counter-based generator and Box-Muller's transform.
static Result monte_carlo(Bench &b) {
  unsigned paths = 1 << 14, steps = 32;
  float *out = b.array<float>(paths);
  return b.measure(out, paths, [&] {
    b.q.parallel_for(paths, [=](id<1> path) {
      float price = 100;
      for (unsigned step = 0; step < steps; step++) {
        unsigned left = path, right = step;
        for (unsigned round = 0; round < 6; round++) {
          unsigned high = sycl::mul_hi(left, 0xd256d193u), low = left * 0xd256d193u;
          left = high ^ right ^ round * 0x9e3779b9u, right = low;
        }
        float radius = sycl::sqrt(-2 * sycl::log(((left >> 8) + 1) / 16777216.0f));
        price *= sycl::exp(0.001f + 0.02f * radius * sycl::cos((right >> 8) * 3.74507e-7f));
      }
      out[path] = sycl::fmax(price - 100, 0.0f);
    });
  });
}

int main(int argc, char **argv) {
  run(argc, argv, {
      {"pair_forces", pair_forces},
      {"spread_charges", spread_charges},
      {"lattice_boltzmann", lattice_boltzmann},
      {"gauge_links", gauge_links},
      {"heat_3d", heat_3d},
      {"blur_bytes", blur_bytes},
      {"sparse_product", sparse_product},
      {"solver_update", solver_update},
      {"bitonic_sort", bitonic_sort},
      {"radix_counts", radix_counts},
      {"block_scan", block_scan},
      {"compact", compact},
      {"quantised_product", quantised_product<false>},
      {"quantised_blocks", quantised_product<true>},
      {"softmax", softmax},
      {"gated_norm", gated_norm},
      {"monte_carlo", monte_carlo},
  });
}
