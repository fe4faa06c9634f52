// A kernel gets memory that has been freed.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int *data = sycl::malloc_device<int>(25, queue);
    sycl::free(data, queue);
    queue.single_task<class late>([=] { *data = 1; }).wait();
}
