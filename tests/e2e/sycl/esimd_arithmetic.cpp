// The arithmetic of explicit SIMD, each function checked against plain host code.
// build simd: -fsycl -O2 -w -fp-model=precise
#include "esimd.h"

#include <cmath>
#include <random>

namespace more = sycl::ext::intel::experimental::esimd;
using sycl::ext::oneapi::bfloat16;
using Wide = __int128;

constexpr int LONG = 32, TOTAL = 2 * LONG;

template <class T> static T *operands(sycl::queue &queue, int seed) {
    std::mt19937_64 random(seed);
    return filled<T>(queue, TOTAL, [&](int i) -> T {
        if constexpr (std::is_integral_v<T>) {
            T edges[] = {0, 1, T(-1), std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
            return i % 3 == 0 ? edges[random() % 5] : T(int64_t(random()) >> random() % 64);
        } else {
            return std::ldexp(float(int(random() % 2001) - 1000) + 0.25f, int(random() % 12) - 10);
        }
    });
}

// Runs a function on one long vector and on vectors of one element, which are lowered apart.
template <class T, class Result, class Device, class Host> static void agrees(const char *what, Device device, Host host, double error) {
    static sycl::queue queue;
    T *xs = operands<T>(queue, 1), *ys = operands<T>(queue, 2), *zs = operands<T>(queue, 3);
    Result *results = filled<Result>(queue, TOTAL, zero);
    queue.single_task([=]() SYCL_ESIMD_KERNEL {
        simd<Result, LONG>(device(simd<T, LONG>(xs), simd<T, LONG>(ys), simd<T, LONG>(zs))).copy_to(results);
        for (int i = LONG; i < TOTAL; i++) results[i] = simd<Result, 1>(device(simd<T, 1>(xs[i]), simd<T, 1>(ys[i]), simd<T, 1>(zs[i])))[0];
    }).wait();
    for (int i = 0; i < TOTAL; i++) {
        Result expected = host(xs[i], ys[i], zs[i]);
        if (results[i] == expected || std::abs(double(results[i]) - double(expected)) < error * std::abs(double(expected))) continue;
        printf("%s of %.17g, %.17g, %.17g is %.17g, not %.17g\n", what, double(xs[i]), double(ys[i]), double(zs[i]), double(results[i]), double(expected));
        _exit(1);
    }
}

// Both expressions are of x, y and z. In the first, these are vectors of the type V, with N elements.
#define CLOSE(T, Result, device, host, error)                           \
    agrees<T, Result>(#device, [](auto x, auto y, auto z) SYCL_ESIMD_FUNCTION { \
        using V = decltype(x);                                          \
        constexpr int N = V::length;                                    \
        return simd<Result, N> device;                                  \
    }, [](T x, T y, T z) { return Result(host); }, error)
#define SAME(T, Result, device, host) CLOSE(T, Result, device, host, 0)

template <class T> static T saturated(Wide value) {
    return std::clamp<Wide>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

template <class Byte> static Wide dot(Wide sum, uint32_t a, uint32_t b) {
    for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);
    return sum;
}

static uint32_t field(int width, int offset) { return (1u << (width & 31)) - 1 << (offset & 31); }

CASE(bits, "build=simd") {
    using esimd::bfn_t;
    SAME(int, int, (esimd::bfn<(bfn_t::x & ~bfn_t::y) ^ bfn_t::z>(x, y, z)), (x & ~y) ^ z);
    SAME(uint64_t, uint64_t, (esimd::bfn<bfn_t::x | (bfn_t::y & bfn_t::z)>(x, y, z)), x | (y & z));
    SAME(int, int, (esimd::fbh(x)), x == 0 || x == -1 ? -1 : __builtin_clz(x < 0 ? ~x : x));
    SAME(uint32_t, uint32_t, (esimd::fbh(x)), x ? __builtin_clz(x) : -1);
    SAME(uint32_t, uint32_t, (esimd::fbl(x)), x ? __builtin_ctz(x) : -1);
    SAME(int16_t, uint32_t, (esimd::cbit(x)), __builtin_popcount(uint16_t(x)));
    SAME(uint32_t, uint32_t, (more::lzd<uint32_t>(x)), x ? __builtin_clz(x) : 32);
    // DPC++'s own wrappers of these three, and of frc, do not compile.
    SAME(uint32_t, uint32_t, (__esimd_bfrev<uint32_t, uint32_t, N>(x.data())), __builtin_bitreverse32(x));
    SAME(uint32_t, uint32_t, (__esimd_bfi<uint32_t, N>(y.data(), z.data(), V(~x).data(), x.data())), (x & ~field(y, z)) | (~x << (z & 31) & field(y, z)));
    SAME(int, int, (__esimd_sbfe<int, N>(y.data(), z.data(), x.data())), y & 31 ? int(uint32_t(x >> (z & 31)) << (-y & 31)) >> (-y & 31) : 0);
    SAME(int, int, (esimd::ror<int>(x, y)), __builtin_rotateright32(x, y));
    SAME(uint16_t, uint32_t, (esimd::rol<uint32_t>(x, y)), __builtin_rotateleft16(x, y));
    SAME(uint64_t, uint64_t, (esimd::ror<uint64_t>(x, y)), __builtin_rotateright64(x, y));
    SAME(int, int, (esimd::merge(x, y, esimd::unpack_mask<LONG>(esimd::pack_mask(x < 0)).template select<N, 1>())), x < 0 ? x : y);
}

CASE(integers, "build=simd") {
    static constexpr esimd::saturation_on_tag saturation;
    SAME(int, int16_t, (esimd::saturate<int16_t>(x)), saturated<int16_t>(x));
    SAME(int64_t, uint32_t, (esimd::saturate<uint32_t>(x)), saturated<uint32_t>(x));
    SAME(uint32_t, int, (esimd::saturate<int>(x)), saturated<int>(x));
    SAME(uint16_t, uint8_t, (esimd::saturate<uint8_t>(x)), saturated<uint8_t>(x));
    SAME(int, int, (esimd::shl<int>(V(x & 0xfffff), V(y & 31), saturation)), saturated<int>(Wide(x & 0xfffff) << (y & 31)));
    SAME(int, uint32_t, (esimd::shl<uint32_t>(x, V(y & 31), saturation)), saturated<uint32_t>(Wide(x) << (y & 31)));
    SAME(uint32_t, int16_t, (esimd::shl<int16_t>(x, V(y & 31))), x << (y & 31));
    SAME(int, int, (esimd::lsr<int>(x, V(y & 31))), uint32_t(x) >> (y & 31));
    SAME(int8_t, int8_t, (esimd::abs(x)), std::abs(x));
    SAME(int64_t, int64_t, (esimd::max(x, esimd::min(y, z))), std::max(x, std::min(y, z)));
    SAME(uint8_t, uint8_t, (esimd::max(x, esimd::min(y, z))), std::max(x, std::min(y, z)));
    SAME(int, int, (esimd::dp4a<int>(x, y, z)), dot<int8_t>(x, y, z));
    SAME(int, uint32_t, (esimd::dp4a<uint32_t>(x, y, z, saturation)), saturated<uint32_t>(dot<int8_t>(x, y, z)));
    SAME(uint32_t, int, (esimd::dp4a<int>(x, y, z, saturation)), saturated<int>(dot<uint8_t>(x, y, z)));
    SAME(int, int, (more::imul(z, x, y)), int64_t(x) * y >> 32);
    SAME(uint32_t, uint32_t, ((x = esimd::addc(z, x, y), x ^ z)), (x + y) ^ (x + y < x));
    SAME(uint64_t, uint64_t, ((x = esimd::subb(z, x, y), x ^ z)), (x - y) ^ (x < y));
}

// What a float becomes if a bias is added to it, and its lowest 13 bits are then cleared.
static float biased(float x, uint32_t bias) { return sycl::bit_cast<float>((sycl::bit_cast<uint32_t>(x) + bias) & ~0x1fff); }

CASE(floats, "build=simd") {
    SAME(float, float, (esimd::saturate<float>(x)), std::clamp(x, 0.0f, 1.0f));
    SAME(float, uint8_t, (esimd::saturate<uint8_t>(x)), saturated<uint8_t>(x));
    SAME(float, int8_t, (esimd::saturate<int8_t>(x)), saturated<int8_t>(x));
    SAME(float, float, (__esimd_frc<N>(x.data())), x - std::floor(x));
    SAME(float, float, (esimd::rndd<float>(x) + esimd::rndu<float>(y)), std::floor(x) + std::ceil(y));
    SAME(float, float, (esimd::rnde<float>(x) + esimd::rndz<float>(y)), std::rint(x) + std::trunc(y));
    SAME(double, double, (esimd::div_ieee(esimd::sqrt_ieee(esimd::abs(x)), y)), std::sqrt(std::abs(x)) / y);
    SAME(float, float, (more::fma(x, y, z)), std::fma(x, y, z));
    // A card fuses a product with the sum that uses it.
    SAME(float, float, (x / 3 * y + z), std::fma(x / 3, y, z));
    SAME(float, float, (x / 3 * y - z), std::fma(x / 3, y, -z));
    SAME(double, double, (x - x / y * y), std::fma(x / y, -y, x));
    SAME(float, float, (more::frem(x, y)), std::fmod(x, y));
    SAME(sycl::half, sycl::half, (esimd::clamp(x, V(-esimd::abs(y)), esimd::abs(z))), std::clamp<float>(x, -std::abs(float(y)), std::abs(float(z))));
    SAME(float, float, (simd<bfloat16, N>(x / y)), bfloat16(x / y));
    SAME(float, float, (simd<more::tfloat32, N>(x / y)), biased(x / y, 0xfff + (sycl::bit_cast<uint32_t>(x / y) >> 13 & 1)));
    SAME(float, sycl::half, (more::srnd(V(x / 3), simd<uint16_t, N>(esimd::abs(y) * 16))), biased(x / 3, uint16_t(std::abs(y) * 16) & 0x1fff));
    CLOSE(float, float, (esimd::sin(x) * esimd::cos(y)), std::sin(x) * std::cos(y), 1e-5);
    CLOSE(float, float, (esimd::exp2(V(x / 64)) * esimd::log2(esimd::abs(y))), std::exp2(x / 64) * std::log2(std::abs(y)), 1e-5);
    CLOSE(float, float, (esimd::pow(esimd::abs(x), V(y / 512))), std::pow(std::abs(x), y / 512), 1e-5);
    CLOSE(double, double, (esimd::rsqrt(esimd::abs(x)) * esimd::inv(y)), 1 / std::sqrt(std::abs(x)) / y, 1e-12);
}

CASE(a_function_for_each_lane, "build=simd") {
    sycl::queue queue;
    int *squares = filled<int>(queue, 16, zero);
    queue.single_task([=]() SYCL_ESIMD_KERNEL {
        int *target = squares;
#ifdef __SYCL_DEVICE_ONLY__
        [&]() SYCL_ESIMD_FUNCTION ESIMD_NOINLINE [[intel::sycl_esimd_vectorize(16)]] {
            int lane = __esimd_lane_id();
            target[lane] = lane * lane;
        }();
#endif
    }).wait();
    for (int i = 0; i < 16; i++) EQUAL(squares[i], i * i);
}
