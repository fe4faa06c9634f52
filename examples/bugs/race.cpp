// The queue is out of order, and the second kernel does not wait for the first.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int *data = sycl::malloc_device<int>(25, queue);
    queue.parallel_for<class produce>(25, [=](sycl::id<1> i) { data[i] = i; });
    queue.parallel_for<class consume>(25, [=](sycl::id<1> i) { data[i] *= 2; });
    queue.wait();
    sycl::free(data, queue);
}
