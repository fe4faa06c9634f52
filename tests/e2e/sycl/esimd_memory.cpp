// The gathers, blocks and atomics of explicit SIMD, through pointers, accessors and local memory.
// build simd: -fsycl -O2 -w -fp-model=precise
// build surfaces: -fsycl -O2 -w -fp-model=precise -fno-sycl-esimd-force-stateless-mem -DSURFACES
#include "esimd.h"

using esimd::atomic_op;
using esimd::cache_hint;
using esimd::simd_mask;
using Offsets = simd<uint32_t, 16>;

constexpr int LENGTH = 256;
// Hints choose the messages of the load and store cache, and their absence the older ones.
constexpr esimd::properties READ{esimd::cache_hint_L1<cache_hint::cached>, esimd::cache_hint_L2<cache_hint::cached>, esimd::alignment<8>};
constexpr esimd::properties WRITE{esimd::cache_hint_L1<cache_hint::uncached>, esimd::cache_hint_L2<cache_hint::write_back>, esimd::alignment<8>};

template <class T> static T initial(int i) { return T(i * 37 % 101 - (std::is_unsigned_v<T> ? 0 : 50)); }

// Runs `device` on an array in each kind of memory, and `host` on a plain one.
template <class T, class Device, class Host> static void agrees(Device device, Host host) {
    sycl::queue queue;
    T *expected = filled<T>(queue, LENGTH, initial<T>), *pointer = filled<T>(queue, LENGTH, initial<T>);
    T *from_local = filled<T>(queue, LENGTH, initial<T>);
    std::vector<T> buffered(expected, expected + LENGTH);
    {
        sycl::buffer buffer(buffered);
        queue.submit([&](sycl::handler &handler) {
            sycl::accessor accessor(buffer, handler, sycl::read_write);
            sycl::local_accessor<T> local(LENGTH, handler);
            handler.parallel_for(sycl::nd_range<1>(1, 1), [=](sycl::nd_item<1>) SYCL_ESIMD_KERNEL {
                device(pointer, READ, WRITE);
                device(accessor, READ, WRITE);
                constexpr esimd::properties ALIGNED{esimd::alignment<8>};
                simd<T, LENGTH>(from_local).copy_to(local, 0);
                device(local, ALIGNED, ALIGNED);
                simd<T, LENGTH>(local, 0).copy_to(from_local);
            });
        });
    }
    host(expected);
    for (const T *found : {pointer, buffered.data(), from_local})
        for (int i = 0; i < LENGTH; i++) EQUAL(int64_t(float(found[i])), int64_t(float(expected[i])));
}

template <class T> static void gathers_and_scatters() {
    agrees<T>([](auto memory, auto read, auto write) SYCL_ESIMD_FUNCTION {
        constexpr uint32_t SIZE = sizeof(T);
        simd_mask<16> some = Offsets(0, 1) % 3 != 0;
        esimd::scatter<T, 16>(memory, Offsets(128 * SIZE, SIZE), esimd::gather<T, 16>(memory, Offsets(0, 3 * SIZE)), some);
        simd<T, 16> merged = esimd::gather<T, 16>(memory, Offsets(0, 8 * SIZE), some, simd<T, 16>(7), read);
        esimd::scatter<T, 16>(memory, Offsets(128 * SIZE + 16 * SIZE, SIZE), merged);
        esimd::block_store<T, 32>(memory, 160 * SIZE, esimd::block_load<T, 32>(memory, 16 * SIZE));
        for (int is_wanted = 0; is_wanted < 2; is_wanted++) {
            simd<T, 16> block = esimd::block_load<T, 16>(memory, 8 * SIZE, simd_mask<1>(is_wanted), simd<T, 16>(9), read);
            esimd::block_store<T, 16>(memory, (192 + 16 * is_wanted) * SIZE, block, write);
            esimd::block_store<T, 16>(memory, (224 + 16 * is_wanted) * SIZE, block, simd_mask<1>(is_wanted), write);
        }
    }, [](T *memory) {
        for (int i = 0; i < 16; i++) {
            if (i % 3) memory[128 + i] = memory[3 * i];
            memory[144 + i] = i % 3 ? memory[8 * i] : T(7);
            memory[192 + i] = 9;
            memory[208 + i] = memory[240 + i] = memory[8 + i];
        }
        std::copy_n(memory + 16, 32, memory + 160);
    });
}

CASE(gathers_and_blocks, "build=simd", "build=surfaces") {
    gathers_and_scatters<int8_t>();
    gathers_and_scatters<sycl::half>();
    gathers_and_scatters<float>();
    gathers_and_scatters<int64_t>();
}

// Each address has two neighbouring elements, and in the vector all the first ones come first.
CASE(several_at_each_address, "build=simd", "build=surfaces") {
    agrees<int>([](auto memory, auto read, auto write) SYCL_ESIMD_FUNCTION {
        simd<int, 32> pairs = esimd::gather<int, 32, 2>(memory, Offsets(0, 16), read);
        esimd::block_store<int, 32>(memory, 256, pairs);
        esimd::scatter<int, 32, 2>(memory, Offsets(512, 24), pairs, write);
    }, [](int *memory) {
        for (int i = 0; i < 32; i++) memory[64 + i] = memory[128 + i % 16 * 6 + i / 16] = memory[i % 16 * 4 + i / 16];
    });
}

// Two elements share each address, and are applied in order. What they found is stored further on.
template <atomic_op OP, class T, class Update> static void updates(Update update) {
    agrees<T>([](auto memory, auto, auto) SYCL_ESIMD_FUNCTION {
        Offsets offsets = Offsets(0, 1) % 8 * uint32_t(sizeof(T));
        simd<T, 16> given = esimd::block_load<T, 16>(memory, 16 * sizeof(T)), found;
        simd_mask<16> some = Offsets(0, 1) != 5;
        if constexpr (OP == atomic_op::dec) found = esimd::atomic_update<OP, T, 16>(memory, offsets, some);
        else if constexpr (OP == atomic_op::cmpxchg || OP == atomic_op::fcmpxchg)
            found = esimd::atomic_update<OP, T, 16>(memory, offsets, given, esimd::gather<T, 16>(memory, offsets), some);
        else found = esimd::atomic_update<OP, T, 16>(memory, offsets, given, some);
        esimd::scatter<T, 16>(memory, Offsets(32 * sizeof(T), sizeof(T)), found, some);
    }, [&](T *memory) {
        for (int i = 0; i < 16; i++) {
            if (i == 5) continue;
            memory[32 + i] = memory[i % 8];
            memory[i % 8] = update(memory[i % 8], memory[16 + i], initial<T>(i % 8));
        }
    });
}

#define UPDATES(op, T, result) updates<atomic_op::op, T>([](T old, T given, T first) { return T(result); })

CASE(atomics, "build=simd", "build=surfaces") {
    UPDATES(dec, uint16_t, old - 1);
    UPDATES(sub, uint32_t, old - given);
    UPDATES(smin, int16_t, std::min(old, given));
    UPDATES(umax, uint32_t, std::max(old, given));
    UPDATES(bit_xor, uint32_t, old ^ given);
    UPDATES(xchg, int, given);
    UPDATES(cmpxchg, uint32_t, old == first ? given : old);
#ifndef SURFACES
    UPDATES(cmpxchg, uint64_t, old == first ? given : old);
#endif
    UPDATES(fcmpxchg, float, old == first ? given : old);
    UPDATES(fmax, sycl::half, std::max(old, given));
}
