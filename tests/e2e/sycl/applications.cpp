// Programs shaped like real applications, each checked against plain host code. They use nothing
// of zemock's, so they also run on any other SYCL device.
#define PORTABLE
#include "../case.h"

#include <algorithm>
#include <cassert>
#include <complex>
#include <csignal>
#include <fcntl.h>
#include <numeric>
#include <random>
#include <sycl/sycl.hpp>
#include <sys/wait.h>

namespace experimental = sycl::ext::oneapi::experimental;

template <class T, class Make> static T *filled(sycl::queue &queue, size_t count, Make make) {
    T *values = sycl::malloc_shared<T>(count, queue);
    for (size_t i = 0; i < count; i++) values[i] = make(i);
    return values;
}

template <class T> using device_atomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device>;

// Conjugate gradients on a one-dimensional Poisson problem whose answer is known.
CASE(conjugate_gradients, "SYCL_UR_USE_LEVEL_ZERO_V2=0", "SYCL_UR_USE_LEVEL_ZERO_V2=1") {
    sycl::queue queue(sycl::property::queue::in_order{});
    const size_t n = 200;
    auto array = [&](double value) { return filled<double>(queue, n, [=](size_t) { return value; }); };
    double *x = array(0), *r = array(2), *p = array(2), *q = array(0), *sum = array(0);
    auto dot = [&](double *a, double *b) {
        auto total = sycl::reduction(sum, sycl::plus<>(), sycl::property::reduction::initialize_to_identity{});
        queue.parallel_for(sycl::range(n), total, [=](sycl::id<1> i, auto &total) { total += a[i] * b[i]; }).wait();
        return *sum;
    };
    for (double residual = dot(r, r); residual > 1e-18;) {
        queue.parallel_for(n, [=](size_t i) { q[i] = 2 * p[i] - (i ? p[i - 1] : 0) - (i + 1 < n ? p[i + 1] : 0); });
        double alpha = residual / dot(p, q);
        queue.parallel_for(n, [=](size_t i) { x[i] += alpha * p[i], r[i] -= alpha * q[i]; });
        double next = dot(r, r), beta = next / residual;
        queue.parallel_for(n, [=](size_t i) { p[i] = r[i] + beta * p[i]; }).wait();
        residual = next;
    }
    for (size_t i = 0; i < n; i++) CHECK(std::abs(x[i] - double((i + 1) * (n - i))) < 1e-6);
}

// One group sorts by a bit at a time, with a scan and local memory.
CASE(radix_sort) {
    sycl::queue queue;
    const size_t n = 512;
    std::mt19937 random(1);
    unsigned *keys = filled<unsigned>(queue, n, [&](size_t) { return random(); });
    std::vector<unsigned> sorted(keys, keys + n);
    std::sort(sorted.begin(), sorted.end());
    queue.submit([&](sycl::handler &handler) {
        sycl::local_accessor<unsigned> staging(n, handler);
        handler.parallel_for(sycl::nd_range<1>(n, n), [=](sycl::nd_item<1> item) {
            unsigned i = item.get_local_id(0), key = keys[i];
            for (int bit = 0; bit < 32; bit++) {
                unsigned one = key >> bit & 1, ones_before = sycl::exclusive_scan_over_group(item.get_group(), one, sycl::plus<>());
                unsigned zeros = n - sycl::reduce_over_group(item.get_group(), one, sycl::plus<>());
                staging[one ? zeros + ones_before : i - ones_before] = key;
                sycl::group_barrier(item.get_group());
                key = staging[i];
                sycl::group_barrier(item.get_group());
            }
            keys[i] = key;
        });
    }).wait();
    CHECK(std::equal(sorted.begin(), sorted.end(), keys));
}

// Breadth-first search with a frontier that work-items append to.
CASE(breadth_first_search) {
    sycl::queue queue;
    const int n = 5000;
    auto neighbour = [](int node, int k) { return (node * (2 * k + 3) + k + 1) % n; };
    std::vector<int> expected(n, -1), order{0};
    expected[0] = 0;
    for (size_t next = 0; next < order.size(); next++)
        for (int k = 0; k < 3; k++)
            if (int to = neighbour(order[next], k); expected[to] < 0) expected[to] = expected[order[next]] + 1, order.push_back(to);

    int *depth = filled<int>(queue, n, [](size_t i) { return i ? -1 : 0; }), *visited = filled<int>(queue, n, [](size_t) { return 0; });
    int *count = filled<int>(queue, 1, [](size_t) { return 1; });
    for (int first = 0, level = 1, end; first < (end = *count); first = end, level++)
        queue.parallel_for(sycl::range<2>(end - first, 3), [=](sycl::id<2> i) {
            int to = neighbour(visited[first + i[0]], i[1]), unseen = -1;
            if (device_atomic<int>(depth[to]).compare_exchange_strong(unseen, level)) visited[device_atomic<int>(*count)++] = to;
        }).wait();
    CHECK(std::equal(expected.begin(), expected.end(), depth));
}

// A radix-2 transform in std::complex, against the defining sum.
CASE(fourier_transform) {
    using complex = std::complex<float>;
    sycl::queue queue(sycl::property::queue::in_order{});
    const unsigned n = 256;
    auto signal = [](size_t i) { return complex(i % 7, float(i % 3) - 1); };
    complex *from = filled<complex>(queue, n, signal), *to = filled<complex>(queue, n, signal);
    for (unsigned span = 1; span < n; span *= 2, std::swap(from, to))
        queue.parallel_for(n / 2, [=](size_t i) {
            size_t k = i % span, at = 2 * (i - k) + k;
            complex odd = from[i + n / 2] * std::polar(1.f, -float(M_PI) * k / span);
            to[at] = from[i] + odd, to[at + span] = from[i] - odd;
        });
    queue.wait();
    for (unsigned k = 0; k < n; k++) {
        std::complex<double> sum;
        for (unsigned i = 0; i < n; i++) sum += std::complex<double>(signal(i)) * std::polar(1., -2 * M_PI * i * k / n);
        CHECK(std::abs(sum - std::complex<double>(from[k])) < 1e-3);
    }
}

static constexpr sycl::specialization_id<int> stride(1);
static experimental::device_global<int[4]> tally;

CASE(constants_and_device_globals, "SYCL_UR_USE_LEVEL_ZERO_V2=0", "SYCL_UR_USE_LEVEL_ZERO_V2=1") {
    sycl::queue queue(sycl::property::queue::in_order{});
    int counts[4] = {10, 20, 30, 40};
    queue.copy(counts, tally);
    queue.submit([&](sycl::handler &handler) {
        handler.set_specialization_constant<stride>(2);
        handler.parallel_for(100, [=](sycl::item<1> i, sycl::kernel_handler constants) {
            device_atomic<int>(tally[i * constants.get_specialization_constant<stride>() % 4])++;
        });
    });
    queue.copy(tally, counts).wait();
    CHECK(counts[0] == 60 && counts[1] == 20 && counts[2] == 80 && counts[3] == 40);
}

CASE(a_recorded_graph_runs_again, "SYCL_UR_USE_LEVEL_ZERO_V2=0", "SYCL_UR_USE_LEVEL_ZERO_V2=1", "on=arc-b580") {
    sycl::queue queue(sycl::property::queue::in_order{});
    int *values = sycl::malloc_device<int>(64, queue), *back = sycl::malloc_host<int>(64, queue);
    queue.fill(values, 1, 64).wait();
    experimental::command_graph graph(queue);
    graph.begin_recording(queue);
    queue.parallel_for(64, [=](size_t i) { values[i] = 2 * values[i] + i; });
    queue.copy(values, back, 64);
    graph.end_recording();
    auto executable = graph.finalize();
    for (int round = 0; round < 3; round++) queue.ext_oneapi_graph(executable);
    queue.wait();
    for (int i = 0; i < 64; i++) EQUAL(back[i], 8 + 7 * i);
}

CASE(a_graph_with_branches_is_updated, "on=arc-b580 SYCL_UR_USE_LEVEL_ZERO_V2=0", "on=arc-b580") {
    sycl::queue queue;
    int *values = sycl::malloc_shared<int>(4, queue);
    auto build = [&](int start) {
        using after = experimental::property::node::depends_on;
        experimental::command_graph graph(queue);
        auto task = [](auto body) { return [=](sycl::handler &handler) { handler.single_task(body); }; };
        auto root = graph.add(task([=] { values[0] = start; }));
        auto left = graph.add(task([=] { values[1] = 2 * values[0]; }), {after(root)});
        auto right = graph.add(task([=] { values[2] = 3 * values[0]; }), {after(root)});
        graph.add(task([=] { values[3] = values[1] + values[2]; }), {after(left, right)});
        return graph;
    };
    auto executable = build(1).finalize(experimental::property::graph::updatable{});
    for (int start = 1; start <= 3; start++) {
        if (start > 1) executable.update(build(start));
        queue.ext_oneapi_graph(executable).wait();
        EQUAL(values[3], 5 * start);
    }
}

CASE(a_failed_assert_aborts_at_the_wait, "SYCL_UR_USE_LEVEL_ZERO_V2=0", "SYCL_UR_USE_LEVEL_ZERO_V2=1") {
    int log = open("log", O_RDWR | O_CREAT, 0600), status;
    if (fork() == 0) {
        dup2(log, 2);
        sycl::queue().parallel_for(8, [](sycl::id<1> i) { assert(i != 5 && "no fives"); }).wait();
        _exit(0);
    }
    wait(&status);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    char text[4096] = "";
    CHECK(pread(log, text, sizeof text - 1, 0) > 0 && strstr(text, "global id: [5,0,0]") && strstr(text, "no fives"));
}

CASE(bit_fields_and_short_copies) {
    struct record { uint32_t sum : 20, step : 4; uint8_t beside; };
    sycl::queue queue;
    constexpr unsigned n = 100;
    auto records = sycl::malloc_shared<record>(n, queue);
    auto bytes = sycl::malloc_shared<uint8_t>(7 * n, queue);
    for (unsigned i = 0; i < n; i++) records[i] = {0xffff0 + i % 8, i % 16, uint8_t(i)};
    for (unsigned i = 0; i < 7 * n; i++) bytes[i] = i;
    queue.parallel_for(n, [=](sycl::id<1> i) {
        records[i].sum += 3 * records[i].step;
        uint64_t six = 0;
        memcpy(&six, bytes + 7 * i, 6);
        six = ~six;
        memcpy(bytes + 7 * i, &six, 6);
    }).wait();
    for (unsigned i = 0; i < n; i++) {
        EQUAL(records[i].sum, (0xffff0 + i % 8 + 3 * (i % 16)) & 0xfffff);
        CHECK(records[i].step == i % 16 && records[i].beside == i);
    }
    for (unsigned i = 0; i < 7 * n; i++) EQUAL(bytes[i], uint8_t(i % 7 == 6 ? i : ~i));
}
