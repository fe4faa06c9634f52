// Compares oneDNN's generated kernels with its reference ones, which are OpenCL C and so run as SPIR-V.
#include "onednn.h"

#include <cstdio>
#include <string_view>

using Layout = memory::desc;

// The last of the arguments is the result.
template <class Description> static bool agrees(Gpu &gpu, const char *name, Description work, std::vector<int> arguments) {
  auto result = [&] {
    Arguments tensors;
    for (int argument : arguments) tensors[argument] = gpu.filled(work.query_md(query::exec_arg_md, argument), argument);
    gpu.run(primitive(work), tensors);
    return gpu.values(tensors[arguments.back()]);
  };
  auto is = [&](std::string_view kind) { return std::string_view(work.impl_info_str()).substr(0, kind.size()) == kind; };
  bool was_generated = is("jit:");
  std::vector<float> generated = result();
  while (work.next_impl()) {}
  bool is_right = was_generated && is("ocl:ref") && generated == result();
  if (!is_right) std::fprintf(stderr, "%s differs, or oneDNN chose other kernels\n", name);
  return is_right;
}

int main() {
  enum { X = DNNL_ARG_SRC, W = DNNL_ARG_WEIGHTS, Y = DNNL_ARG_DST, DW = DNNL_ARG_DIFF_WEIGHTS, DY = DNNL_ARG_DIFF_DST };
  Gpu gpu;
  bool is_right = true;
  for (Type type : {Type::f32, Type::bf16, Type::s8}) {
    Layout x({37, 75}, type, Tag::ab), w({75, 53}, type, Tag::ba), y({37, 53}, Type::f32, Tag::ab);
    is_right &= agrees(gpu, "a product", matmul::primitive_desc(gpu.device, x, w, y), {X, W, Y});
  }
  // Several work-groups share each sum.
  Layout row({1, 2048}, Type::f32, Tag::ab), tall({2048, 256}, Type::f32, Tag::ab), sums({1, 256}, Type::f32, Tag::ab);
  is_right &= agrees(gpu, "a deep product", matmul::primitive_desc(gpu.device, row, tall, sums), {X, W, Y});
  Layout x({2, 21, 9, 9}, Type::bf16, Tag::nhwc), w({19, 21, 3, 3}, Type::bf16, Tag::any), y({2, 19, 9, 9}, Type::bf16, Tag::nhwc);
  memory::dims ones{1, 1};
  auto direct = algorithm::convolution_direct;
  convolution_forward::primitive_desc forward(gpu.device, prop_kind::forward_training, direct, x, w, y, ones, ones, ones);
  convolution_backward_weights::primitive_desc backward(gpu.device, direct, x, w, y, ones, ones, ones, forward);
  // This needs `forward` as it is, and a comparison changes that.
  is_right &= agrees(gpu, "the gradient of a convolution", backward, {X, DY, DW});
  is_right &= agrees(gpu, "a convolution", forward, {X, W, Y});
  return !is_right;
}
