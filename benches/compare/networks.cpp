// Times oneDNN's product of side 1,024, and prints the name, the seconds and a checksum.
#include "../../tests/libraries/onednn.h"

#include <chrono>
#include <cstdio>

int main() {
  Gpu gpu;
  for (auto [name, type] : {std::pair{"bfloat16", Type::bf16}, {"bytes", Type::s8}, {"float", Type::f32}}) {
    memory::desc factor({1024, 1024}, type, Tag::ab), product({1024, 1024}, Type::f32, Tag::ab);
    Arguments tensors{{DNNL_ARG_SRC, gpu.filled(factor, 1)}, {DNNL_ARG_WEIGHTS, gpu.filled(factor, 2)}, {DNNL_ARG_DST, {product, gpu.device}}};
    matmul work({gpu.device, factor, factor, product});
    auto start = std::chrono::steady_clock::now();
    gpu.run(work, tensors);
    std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    double checksum = 0;
    for (float value : gpu.values(tensors[DNNL_ARG_DST])) checksum += value * value;
    std::printf("%s %.9g %.12g\n", name, time.count(), checksum);
  }
}
