// Some work-items leave before a barrier.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    queue.parallel_for<class early>(sycl::nd_range<1>(32, 32), [](sycl::nd_item<1> item) {
        if (item.get_global_id(0) >= 25) return;
        sycl::group_barrier(item.get_group());
    }).wait();
}
