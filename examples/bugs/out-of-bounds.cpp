// One work-item too many.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int *data = sycl::malloc_device<int>(25, queue);
    queue.parallel_for<class count>(26, [=](sycl::id<1> i) { data[i] = i; }).wait();
    sycl::free(data, queue);
}
