// Adds up a million squares on each GPU.
#include <iostream>
#include <sycl/sycl.hpp>

int main() {
    constexpr uint64_t n = 1000000;
    auto gpus = sycl::device::get_devices(sycl::info::device_type::gpu);
    for (auto &gpu : gpus) {
        sycl::queue queue(gpu);
        auto *sum = sycl::malloc_shared<uint64_t>(1, queue);
        *sum = 0;
        queue.parallel_for(sycl::range(n), sycl::reduction(sum, std::plus<>()), [](sycl::id<1> i, auto &sum) { sum += i[0] * i[0]; }).wait();
        std::cout << gpu.get_info<sycl::info::device::name>() << ": " << *sum << '\n';
        if (*sum != (n - 1) * n * (2 * n - 1) / 6) return 1;
        sycl::free(sum, queue);
    }
    return gpus.empty();
}
