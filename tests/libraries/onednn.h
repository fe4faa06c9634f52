// Tensors of oneDNN on the first GPU, for the test and the benchmark.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <random>
#include <vector>

using namespace dnnl;
using Type = memory::data_type;
using Tag = memory::format_tag;
using Arguments = std::unordered_map<int, memory>;

struct Gpu {
  engine device{engine::kind::gpu, 0};
  stream queue{device};

  void run(const primitive &work, const Arguments &arguments) {
    work.execute(queue, arguments);
    queue.wait();
  }

  // Whole numbers from -2 to 2, or from 0, which all types hold and sum exactly.
  memory filled(const memory::desc &layout, int seed) {
    memory plain = floats(layout), tensor(layout, device);
    std::minstd_rand random(seed);
    float *values = plain.map_data<float>();
    int least = layout.get_data_type() == Type::u8 ? 0 : -2;
    for (size_t i = 0; i < count(plain); i++) values[i] = least + int(random() % 5);
    plain.unmap_data(values);
    run(reorder(plain, tensor), {{DNNL_ARG_FROM, plain}, {DNNL_ARG_TO, tensor}});
    return tensor;
  }

  // In the order of the dimensions, whatever the layout.
  std::vector<float> values(const memory &tensor) {
    memory plain = floats(tensor.get_desc());
    run(reorder(tensor, plain), {{DNNL_ARG_FROM, tensor}, {DNNL_ARG_TO, plain}});
    float *mapped = plain.map_data<float>();
    std::vector<float> all(mapped, mapped + count(plain));
    plain.unmap_data(mapped);
    return all;
  }

private:
  static size_t count(const memory &plain) { return plain.get_desc().get_size() / sizeof(float); }

  memory floats(const memory::desc &like) {
    memory::dims sizes = like.get_dims(), strides(sizes.size(), 1);
    for (size_t i = sizes.size() - 1; i > 0; i--) strides[i - 1] = strides[i] * sizes[i];
    return {{sizes, Type::f32, strides}, device};
  }
};
