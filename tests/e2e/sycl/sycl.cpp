// DPC++ programs. One file, because each takes long to compile.
#include "../case.h"

#include <dlfcn.h>
#include <fstream>
#include <set>
#include <sycl/ext/oneapi/experimental/async_alloc/async_alloc.hpp>
#include <sycl/sycl.hpp>

namespace info = sycl::info;
namespace intel = sycl::ext::intel::info::device;
namespace experimental = sycl::ext::oneapi::experimental;

static std::vector<sycl::device> gpus() { return sycl::device::get_devices(info::device_type::gpu); }

static std::vector<sycl::device> tiles_of(const sycl::device &card) {
    return card.create_sub_devices<info::partition_property::partition_by_affinity_domain>(
        info::partition_affinity_domain::next_partitionable);
}

static unsigned steps_to_one(unsigned n) {
    unsigned steps = 0;
    for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
    return steps;
}

static sycl::event count_steps(sycl::queue &queue, unsigned *out, unsigned first, size_t n) {
    return queue.parallel_for(n, [=](sycl::id<1> i) { out[i] = steps_to_one(first + i); });
}

CASE(hierarchies, "on=aurora ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE", "on=aurora ZE_FLAT_DEVICE_HIERARCHY=FLAT",
     "on=aurora ZE_FLAT_DEVICE_HIERARCHY=COMBINED",
     "on=aurora ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE SYCL_UR_USE_LEVEL_ZERO_V2=1 via=current-driver",
     "on=aurora ZE_FLAT_DEVICE_HIERARCHY=COMBINED SYCL_UR_USE_LEVEL_ZERO_V2=1") {
    bool composite = is_set("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
    bool combined = is_set("ZE_FLAT_DEVICE_HIERARCHY", "COMBINED");
    EQUAL(gpus().size(), composite ? 6 : 12);
    EQUAL(experimental::get_composite_devices().size(), combined ? 6 : 0);
    std::set<std::array<unsigned char, 16>> uuids;
    for (auto &gpu : gpus()) {
        EQUAL(gpu.get_info<intel::gpu_eu_count>(), composite ? 896 : 448);
        EQUAL(gpu.has(sycl::aspect::ext_oneapi_is_component), combined);
        if (composite) EQUAL(tiles_of(gpu).size(), 2);
        CHECK(uuids.insert(gpu.get_info<intel::uuid>()).second);
    }
    CHECK(gpus().back().get_info<intel::pci_address>() == "0001:6c:00.0");
}

CASE(cslices_compute, "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZEX_NUMBER_OF_CCS=0:4",
     "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE ZEX_NUMBER_OF_CCS=0:4 via=current-driver") {
    std::vector<sycl::device> slices;
    for (auto &tile : tiles_of(gpus().at(0)))
        for (auto &slice : tile.create_sub_devices<info::partition_property::ext_intel_partition_by_cslice>())
            slices.push_back(slice);
    EQUAL(slices.size(), 8);
    sycl::context context(slices);
    unsigned *out = sycl::malloc_host<unsigned>(8 * 256, context);
    std::vector<sycl::queue> queues;
    for (unsigned i = 0; i < 8; i++) count_steps(queues.emplace_back(context, slices[i]), out + 256 * i, 1 + 256 * i, 256);
    for (auto &queue : queues) queue.wait_and_throw();
    for (unsigned i = 0; i < 8 * 256; i++) EQUAL(out[i], steps_to_one(1 + i));
    sycl::free(out, context);
}

CASE(usm, "via=preload", "via=current-driver", "SYCL_UR_USE_LEVEL_ZERO_V2=1",
     "SYCL_UR_USE_LEVEL_ZERO_V2=1 via=current-driver", "on=arc-b580", "on=iris-xe") {
    sycl::queue queue(gpus().at(0));
    bool is_second = queue.get_device().get_platform().get_info<info::platform::name>().find("V2") != std::string::npos;
    EQUAL(is_second, is_set("SYCL_UR_USE_LEVEL_ZERO_V2", "1") || is_set("ZEMOCK_TOPOLOGY", "arc-b580"));
    for (auto kind : {sycl::usm::alloc::host, sycl::usm::alloc::device, sycl::usm::alloc::shared}) {
        std::vector<unsigned> seen(1001);
        unsigned *out = sycl::malloc<unsigned>(1001, queue, kind);
        CHECK(sycl::get_pointer_type(out, queue.get_context()) == kind);
        queue.memset(out, 0xff, 1001 * sizeof *out).wait();
        queue.copy(out, seen.data(), 1001, count_steps(queue, out, 1, 1000)).wait_and_throw();
        for (unsigned i = 0; i < 1000; i++) EQUAL(seen[i], steps_to_one(1 + i));
        EQUAL(seen[1000], 0xffffffff);
        sycl::free(out, queue);
    }
}

CASE(buffers_order_their_kernels, "via=preload", "via=current-driver", "SYCL_UR_USE_LEVEL_ZERO_V2=1",
     "SYCL_UR_USE_LEVEL_ZERO_V2=1 via=current-driver") {
    std::vector<int> grid(12 * 20, 1);
    {
        sycl::buffer<int, 2> buffer(grid.data(), {12, 20});
        sycl::context context(gpus());
        for (int round = 0; round < 4; round++) {
            sycl::queue(context, gpus().at(round % 2)).submit([&](sycl::handler &handler) {
                sycl::accessor cells(buffer, handler);
                handler.parallel_for(buffer.get_range(), [=](sycl::id<2> at) { cells[at] = 3 * cells[at] + round * at[0] - at[1]; });
            });
        }
    }
    for (int i = 0; i < 12 * 20; i++) {
        int cell = 1;
        for (int round = 0; round < 4; round++) cell = 3 * cell + round * (i / 20) - i % 20;
        EQUAL(grid[i], cell);
    }
}

CASE(profiling, "on=arc-b580 SYCL_UR_USE_LEVEL_ZERO_V2=0", "on=arc-b580 via=current-driver") {
    // This card's timers have 64 bits, so they cannot wrap during the case.
    sycl::queue queue(gpus().at(0), {sycl::property::queue::enable_profiling(), sycl::property::queue::in_order()});
    unsigned *out = sycl::malloc_device<unsigned>(512, queue);
    sycl::event events[] = {count_steps(queue, out, 1, 512), count_steps(queue, out, 9, 512)};
    queue.wait_and_throw();
    uint64_t earlier = 1;
    for (auto &event : events) {
        uint64_t start = event.get_profiling_info<info::event_profiling::command_start>();
        uint64_t end = event.get_profiling_info<info::event_profiling::command_end>();
        CHECK(earlier <= start && start < end);
        earlier = start;
    }
    sycl::free(out, queue);
}

CASE(free_memory, "via=preload", "via=current-driver", "SYCL_UR_USE_LEVEL_ZERO_V2=1", "on=arc-b580",
     "on=arc-b580 via=current-driver") {
    // For a FLAT tile the adapter adds up the whole card and caps the sum, which hides a small change.
    setenv("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE", 1);
    sycl::queue queue(gpus().at(0));
    auto left = [&] { return queue.get_device().get_info<intel::free_memory>(); };
    CHECK(queue.get_device().has(sycl::aspect::ext_intel_free_memory));
    uint64_t before = left(), size = 1 << 30;
    void *block = sycl::malloc_device(size, queue);
    EQUAL(before - left(), size);
    sycl::free(block, queue);
    EQUAL(left(), before);
}

struct Mirror {
    int *values;
    void operator()(sycl::nd_item<1> item) const {
        auto root = item.ext_oneapi_get_root_group();
        int own = item.get_global_id(0);
        values[own] = own;
        sycl::group_barrier(root);
        int other = values[item.get_global_range(0) - 1 - own];
        sycl::group_barrier(root);
        values[own] = other;
    }
    auto get(experimental::properties_tag) const { return experimental::properties{experimental::use_root_sync}; }
};

CASE(a_root_group_waits_for_all_its_groups, "on=max1550", "on=arc-b580") {
    sycl::queue queue(gpus().at(0));
    int *values = sycl::malloc_shared<int>(8192, queue);
    queue.parallel_for(sycl::nd_range<1>(8192, 64), Mirror{values}).wait();
    for (int i = 0; i < 8192; i++) EQUAL(values[i], 8191 - i);
}

CASE(images_are_sampled, "on=arc-a770", "on=arc-b580") {
    sycl::queue queue(gpus().at(0));
    CHECK(queue.get_device().has(sycl::aspect::ext_intel_legacy_image));
    sycl::float4 texels[3] = {sycl::float4(0), sycl::float4(0.5f), sycl::float4(1)};
    uint32_t between[2] = {};
    {
        using type = sycl::image_channel_type;
        sycl::image<2> from(texels, sycl::image_channel_order::rgba, type::fp32, {3, 1});
        sycl::image<2> to(between, sycl::image_channel_order::rgba, type::unorm_int8, {2, 1});
        sycl::sampler linear(sycl::coordinate_normalization_mode::unnormalized, sycl::addressing_mode::clamp_to_edge,
                             sycl::filtering_mode::linear);
        queue.submit([&](sycl::handler &handler) {
            auto in = from.get_access<sycl::float4, sycl::access::mode::read>(handler);
            auto out = to.get_access<sycl::float4, sycl::access::mode::write>(handler);
            // A required size gives it a module of its own. A Max refuses one that has any image.
            handler.parallel_for(sycl::nd_range<1>(2, 2), [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(32)]] {
                sycl::id<1> i = item.get_global_id();
                out.write(sycl::int2(int(i[0]), 0), in.read(sycl::float2(i[0] + 1.f, 0.5f), linear));
            });
        });
    }
    EQUAL(between[0], 0x40404040);
    EQUAL(between[1], 0xbfbfbfbf);
}

CASE(allocations_can_be_queued, "SYCL_UR_USE_LEVEL_ZERO_V2=0", "SYCL_UR_USE_LEVEL_ZERO_V2=1") {
    sycl::queue queue(gpus().at(0), sycl::property::queue::in_order());
    unsigned last[4] = {};
    for (unsigned round = 0; round < 4; round++) {
        auto steps = (unsigned *)experimental::async_malloc(queue, sycl::usm::alloc::device, 4 * 64);
        count_steps(queue, steps, 1 + round, 64);
        queue.copy(steps + 63, last + round, 1);
        experimental::async_free(queue, steps);
    }
    queue.wait();
    for (unsigned round = 0; round < 4; round++) EQUAL(last[round], steps_to_one(64 + round));
}

CASE(opencl_adds_no_device) {
    unsetenv("ONEAPI_DEVICE_SELECTOR");
    EQUAL(gpus().size(), 2);
    CHECK(sycl::device().get_backend() == sycl::backend::ext_oneapi_level_zero);
    unsigned for_sycl = 0, for_others = 0;
    for (auto &platform : sycl::platform::get_platforms()) for_sycl += platform.get_backend() == sycl::backend::opencl;
    auto list = (int (*)(unsigned, void *, unsigned *))dlsym(dlopen("libOpenCL.so.1", RTLD_LAZY), "clGetPlatformIDs");
    EQUAL(list(0, nullptr, &for_others), 0);
    EQUAL(for_others, for_sycl + 1);
}

CASE(an_adapters_race_is_not_the_programs_error, "SYCL_UR_USE_LEVEL_ZERO_V2=1 ZEMOCK_CHECK=1 ZEMOCK_SUPPRESS=leak ZEMOCK_REPORT=report") {
    // Whether there is a warning depends on the version of DPC++.
    CHECK(freopen("messages", "w", stderr));
    sycl::queue queue(gpus().at(0));
    auto steps = sycl::malloc_device<unsigned>(64, queue);
    count_steps(queue, steps, 1, 64);
    queue.ext_oneapi_submit_barrier();
    count_steps(queue, steps, 1, 64);
    queue.wait();
    std::string report;
    std::getline(std::ifstream("report"), report, '\0');
    CHECK(report.find("findings") != report.npos && report.find("\"error\"") == report.npos);
}
