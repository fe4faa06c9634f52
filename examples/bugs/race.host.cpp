// The host reads a result without waiting for the kernel.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int *data = sycl::malloc_shared<int>(25, queue);
    queue.parallel_for<class square>(25, [=](sycl::id<1> i) { data[i] = i * i; });
    int result = data[3];
    queue.wait();
    sycl::free(data, queue);
    return result > 9;
}
