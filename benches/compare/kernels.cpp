// Small workloads for any SYCL device, each of which stresses one thing.

#include "bench.h"

static Result first_kernel(Bench &b) {
  int *squares = b.array<int>(512);
  double seconds = b.once([&] { b.q.parallel_for(512, [=](id<1> i) { squares[i] = i * i; }); });
  return {seconds, b.checksum(squares, 512)};
}

static Result round_trip(Bench &b) {
  int *count = b.array<int>(1);
  Result result = b.measure(count, 1, [&] {
    for (int i = 0; i < 200; i++) b.q.single_task([=] { ++*count; }).wait();
  });
  return {result.seconds / 200, result.checksum};
}

static Result small_launch(Bench &b) {
  float *x = b.array<float>(2048, 100);
  Result result = b.measure(x, 2048, [&] {
    for (int i = 0; i < 500; i++)
      b.q.parallel_for(nd_range<1>(2048, 64), [=](nd_item<1> item) { x[item.get_global_id(0)] += 1; });
  });
  return {result.seconds / 500, result.checksum};
}

static Result streaming(Bench &b) {
  size_t n = 6 << 20;
  float *x = b.array<float>(n, 100), *y = b.array<float>(n, 100), *z = b.array<float>(n);
  return b.measure(z, n, [&] { b.q.parallel_for(n, [=](id<1> i) { z[i] = 0.5f * x[i] - y[i]; }); });
}

static Result tiled_product(Bench &b) {
  constexpr size_t n = 448, side = 16;
  float *left = b.array<float>(n * n, 8), *right = b.array<float>(n * n, 8), *out = b.array<float>(n * n);
  return b.measure(out, n * n, [&] {
    b.q.submit([&](handler &h) {
      local_accessor<float> tiles(2 * side * side, h);
      h.parallel_for(nd_range<2>({n, n}, {side, side}), [=](nd_item<2> item) {
        size_t i = item.get_local_id(0), j = item.get_local_id(1), own = i * side + j;
        const float *from_left = left + item.get_global_id(0) * n + j;
        const float *from_right = right + i * n + item.get_global_id(1);
        float total = 0;
        for (size_t step = 0; step < n / side; step++) {
          tiles[own] = from_left[step * side];
          tiles[side * side + own] = from_right[step * side * n];
          item.barrier(access::fence_space::local_space);
          for (size_t k = 0; k < side; k++) total += tiles[i * side + k] * tiles[(side + k) * side + j];
          item.barrier(access::fence_space::local_space);
        }
        out[item.get_global_linear_id()] = total;
      });
    });
  });
}

static Result tree_maximum(Bench &b) {
  size_t groups = 1 << 14, size = 128;
  unsigned *values = b.array<unsigned>(groups * size, 1 << 20), *out = b.array<unsigned>(groups);
  return b.measure(out, groups, [&] {
    b.q.submit([&](handler &h) {
      local_accessor<unsigned> best(size, h);
      h.parallel_for(nd_range<1>(groups * size, size), [=](nd_item<1> item) {
        unsigned own = item.get_local_id(0);
        best[own] = values[item.get_global_id(0)];
        for (unsigned half = size >> 1; half; half >>= 1) {
          item.barrier(access::fence_space::local_space);
          if (own < half) best[own] = sycl::max(best[own], best[own + half]);
        }
        if (!own) out[item.get_group(0)] = best[0];
      });
    });
  });
}

static Result julia_set(Bench &b) {
  size_t side = 512;
  int *depths = b.array<int>(side * side);
  return b.measure(depths, side * side, [&] {
    b.q.parallel_for(range<2>(side, side), [=](item<2> pixel) {
      float x = 3.0f * pixel[1] / side - 1.5f, y = 3.0f * pixel[0] / side - 1.5f;
      int depth = 0;
      while (depth < 300 && x * x + y * y < 4) {
        float product = x * y;
        x = x * x - y * y - 0.12f;
        y = product + product + 0.74f;
        depth++;
      }
      depths[pixel.get_linear_id()] = depth;
    });
  });
}

template <class T> static Result functions(Bench &b) {
  size_t n = 1 << 19;
  T *in = b.array<T>(n, 1000), *out = b.array<T>(n);
  return b.measure(out, n, [&] {
    b.q.parallel_for(n, [=](id<1> i) {
      T t = (in[i] + 1) / 250;
      out[i] = sycl::exp(-t) * sycl::cos(t) + sycl::log(1 + t) * sycl::sqrt(t);
    });
  });
}

static Result histogram(Bench &b) {
  size_t n = 1 << 20;
  unsigned short *keys = b.array<unsigned short>(n, 200);
  int *counts = b.array<int>(200);
  return b.measure(counts, 200, [&] {
    b.q.parallel_for(n, [=](id<1> i) {
      atomic_ref<int, memory_order::relaxed, memory_scope::device>(counts[keys[i]]) += 1;
    });
  });
}

static Result copy(Bench &b) {
  size_t n = 12 << 20;
  int *from = b.array<int>(n, 1000), *to = b.array<int>(n);
  return b.measure(to, n, [&] { b.q.copy(from, to, n); });
}

static Result stencil(Bench &b) {
  size_t side = 1024, pitch = side + 2;
  float *in = b.array<float>(pitch * pitch, 100), *out = b.array<float>(side * side);
  return b.measure(out, side * side, [&] {
    b.q.parallel_for(range<2>(side, side), [=](id<2> at) {
      float sum = 0;
      for (size_t dy = 0; dy < 3; dy++)
        for (size_t dx = 0; dx < 3; dx++) sum += in[(at[0] + dy) * pitch + at[1] + dx];
      out[at[0] * side + at[1]] = sum / 9;
    });
  });
}

template <class T> static Result bodies(Bench &b) {
  int n = 2048;
  auto *places = reinterpret_cast<vec<T, 4> *>(b.array<T>(4 * n, 1000));
  T *pulls = b.array<T>(n);
  return b.measure(pulls, n, [&] {
    b.q.parallel_for(n, [=](id<1> i) {
      vec<T, 4> own = places[i];
      T pull = 0;
      for (int j = 0; j < n; j++) {
        vec<T, 4> apart = places[j] - own;
        T inverse = sycl::rsqrt(apart.x() * apart.x() + apart.y() * apart.y() + apart.z() * apart.z() + 1);
        pull += places[j].w() * inverse * inverse * inverse;
      }
      pulls[i] = pull;
    });
  });
}

static Result gather(Bench &b) {
  size_t n = 1 << 21, entries = 1 << 15;
  unsigned *keys = b.array<unsigned>(n, entries), *next = b.array<unsigned>(entries, entries);
  unsigned *out = b.array<unsigned>(n);
  return b.measure(out, n, [&] { b.q.parallel_for(n, [=](id<1> i) { out[i] = next[next[keys[i]]]; }); });
}

static Result sparse_rows(Bench &b) {
  int rows = 1 << 16, most = 24;
  int *lengths = b.array<int>(rows, most), *columns = b.array<int>(rows * most, rows);
  float *entries = b.array<float>(rows * most, 10), *x = b.array<float>(rows, 10), *y = b.array<float>(rows);
  return b.measure(y, rows, [&] {
    b.q.parallel_for(rows, [=](id<1> row) {
      float sum = 0;
      for (int k = row * most, end = k + lengths[row]; k < end; k++) sum += entries[k] * x[columns[k]];
      y[row] = sum;
    });
  });
}

static Result group_sums(Bench &b) {
  size_t groups = 1 << 13, size = 256;
  float *values = b.array<float>(groups * size, 100), *sums = b.array<float>(groups);
  return b.measure(sums, groups, [&] {
    b.q.parallel_for(nd_range<1>(groups * size, size), [=](nd_item<1> item) {
      float sum = reduce_over_group(item.get_group(), values[item.get_global_id(0)], plus<>());
      if (item.get_group().leader()) sums[item.get_group(0)] = sum;
    });
  });
}

static Result shuffles(Bench &b) {
  size_t n = 1 << 20;
  int *values = b.array<int>(n, 100), *out = b.array<int>(n);
  return b.measure(out, n, [&] {
    b.q.parallel_for(nd_range<1>(n, 128), [=](nd_item<1> item) [[sycl::reqd_sub_group_size(16)]] {
      int sum = values[item.get_global_id(0)];
      for (int bit = 1; bit < 16; bit *= 2) sum += permute_group_by_xor(item.get_sub_group(), sum, bit);
      out[item.get_global_id(0)] = sum;
    });
  });
}

static Result serial(Bench &b) {
  size_t n = 1 << 19;
  unsigned char *text = b.array<unsigned char>(n, 256);
  unsigned *out = b.array<unsigned>(n);
  return b.measure(out, n, [&] {
    b.q.single_task([=] {
      unsigned hash = 1;
      for (size_t i = 0; i < n; i++) out[i] = hash = (hash ^ text[i]) * 40503 + (hash >> 13);
    });
  });
}

int main(int argc, char **argv) {
  run(argc, argv, {
      {"first_kernel", first_kernel},
      {"round_trip", round_trip},
      {"small_launch", small_launch},
      {"stream", streaming},
      {"tiled_product", tiled_product},
      {"tree_maximum", tree_maximum},
      {"julia_set", julia_set},
      {"functions", functions<float>},
      {"histogram", histogram},
      {"copy", copy},
      {"stencil", stencil},
      {"bodies", bodies<float>},
      {"bodies_double", bodies<double>},
      {"functions_double", functions<double>},
      {"gather", gather},
      {"sparse_rows", sparse_rows},
      {"group_sums", group_sums},
      {"shuffles", shuffles},
      {"serial", serial},
  });
}
