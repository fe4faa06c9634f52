// The total is never set to zero.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int *total = sycl::malloc_device<int>(1, queue), result;
    queue.single_task<class add>([=] { *total += 42; }).wait();
    queue.copy(total, &result, 1).wait();
    sycl::free(total, queue);
}
