// A work-item reads the tile before its neighbours have filled it.
#include <sycl/sycl.hpp>

int main() {
    sycl::queue queue;
    int *data = sycl::malloc_shared<int>(64, queue);
    queue.submit([&](sycl::handler &handler) {
        sycl::local_accessor<int> tile(64, handler);
        handler.parallel_for<class reverse>(sycl::nd_range<1>(64, 64), [=](sycl::nd_item<1> item) {
            const int i = item.get_local_id(0);
            tile[i] = i;
            data[i] = tile[63 - i];
        });
    }).wait();
    sycl::free(data, queue);
}
