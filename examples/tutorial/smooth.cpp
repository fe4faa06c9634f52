// Fills an array on the GPU, and then averages each element with its neighbours.
#include <iostream>
#include <sycl/sycl.hpp>

int main() {
    constexpr size_t n = 1000;
    sycl::queue queue;
    float *in = sycl::malloc_device<float>(n + 2, queue);
    float *out = sycl::malloc_shared<float>(n, queue);

    queue.parallel_for<class fill>(n + 2, [=](size_t i) { in[i] = i; });
    queue.parallel_for<class smooth>(n, [=](size_t i) {
        out[i] = (in[i] + in[i + 1] + in[i + 2]) / 3;
    });
    queue.wait();

    std::cout << queue.get_device().get_info<sycl::info::device::name>() << ": " << out[41] << '\n';
    sycl::free(in, queue);
    sycl::free(out, queue);
}
