// The host reads device memory.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int *data = sycl::malloc_device<int>(25, queue);
    queue.fill(data, 0, 25).wait();
    return data[3];
}
