// Ordinary C++ that an optimiser turns into unusual instructions. The same text is built for the
// device and for the host, and none of it has undefined behaviour. WIDEST is 64 or 128.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long s64;
template <int N> using ubits = unsigned _BitInt(N);
template <int N> using sbits = _BitInt(N);
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

enum { GROUP = 32, ROW = 8 };

#ifdef __SYCL_DEVICE_ONLY__
#define LOCAL __attribute__((opencl_local))
extern "C" const vec<u64, 3> __spirv_BuiltInGlobalInvocationId;
extern "C" __attribute__((sycl_device)) LOCAL u8 *__sycl_allocateLocalMemory(u64 size, u64 align);
__attribute__((sycl_device, convergent)) void __spirv_ControlBarrier(int, int, int) noexcept;
template <class Name, class F> __attribute__((sycl_kernel)) void launch(const F &body) { body(); }
#define KERNEL(name, ...)                                                          \
  void name(u64 *out, const u64 *in, u64 n) {                                      \
    launch<class name>([out, in, n] {                                              \
      const u64 x = __spirv_BuiltInGlobalInvocationId.x;                           \
      u32 *tile = (u32 *)__sycl_allocateLocalMemory(4 * ROW * (GROUP + 1), 8);     \
      __VA_ARGS__                                                                  \
    });                                                                            \
  }
inline void barrier() { __spirv_ControlBarrier(2, 2, 0x110); }
#elif defined __OPENCL_CPP_VERSION__
#pragma OPENCL EXTENSION __cl_clang_bitfields : enable
u64 get_global_id(u32);
void barrier(u32);
#define KERNEL(name, ...)                                             \
  kernel void name(global u64 *out, global const u64 *in, u64 n) {    \
    const u64 x = get_global_id(0);                                   \
    local u32 tile[ROW * (GROUP + 1)] __attribute__((aligned(8)));    \
    __VA_ARGS__                                                       \
  }
inline void barrier() { barrier(1); }
#else
#define KERNEL(name, ...)                               \
  void name(u64 *out, const u64 *in, u64 n, u64 x) {    \
    alignas(8) u32 tile[ROW * (GROUP + 1)];             \
    __VA_ARGS__                                         \
  }
inline void barrier() {}
#endif

inline u64 mix(u64 a, u64 b) { return a * 0x9e3779b97f4a7c15 + b; }

template <class T, int N> vec<T, N> vector_of(u64 a, u64 b) {
  vec<T, N> v = {};
  for (int i = 0; i < N; i++) v[i] = (T)((i % 2 ? b : a) >> (i / 2 * 8));
  return v;
}

template <class T, int N> u64 digest(vec<T, N> v) {
  u64 sum = 0;
  for (int i = 0; i < N; i++) sum = mix(sum, (u64)v[i]);
  return sum;
}

// ---- overflow and saturation ----

#define CHECKED(operation)                                                   \
  template <class A, class B, class R> u64 checked_##operation(A a, B b) {   \
    R result;                                                                \
    bool overflows = __builtin_##operation##_overflow(a, b, &result);        \
    return mix(overflows, (u64)result);                                      \
  }
CHECKED(add) CHECKED(sub) CHECKED(mul)

template <class U> u64 product_fits(U a, U b) { return a != 0 && (U)((u64)a * b) / a != b; }

// No saturating addition here adds zero, for which DPC++ 2025's translator emits code that gives the
// greatest value.
template <class U> u64 add_or_max(U a, U b) {
  const U sum = a + (b | 1);
  return sum < a ? (U)-1 : sum;
}

template <class U> u64 sub_or_zero(U a, U b) { return a > b ? (U)(a - b) : 0; }

template <int BITS> u64 clamped_sum(sbits<BITS> a, sbits<BITS> b) {
  const s64 sum = (s64)a + (s64)b, most = (1l << (BITS - 1)) - 1;
  return sum > most ? most : sum < ~most ? ~most : sum;
}

template <class T, int N> u64 saturated_lanes(u64 a, u64 b) {
  const auto v = vector_of<T, N>(a, b), w = vector_of<T, N>(b, ~a);
  return digest<T, N>(__builtin_elementwise_add_sat(v, w | (T)1) ^ __builtin_elementwise_sub_sat(v, w));
}

// ---- bits ----

template <class U, int BITS = 8 * sizeof(U)> u64 funnel_left(U high, U low, u32 count) {
  count %= BITS;
  return (U)(count ? high << count | low >> (BITS - count) : high);
}

template <class U, int BITS = 8 * sizeof(U)> u64 funnel_right(U high, U low, u32 count) {
  count %= BITS;
  return (U)(count ? low >> count | high << (BITS - count) : low);
}

template <class U> u64 rotated(U a, u32 left, u32 right) {
  const U turned = funnel_left<U>(a, a, left);
  return funnel_right<U>(turned, turned, right) ^ turned * 3u;
}

template <class U, int N> u64 funnel_lanes(u64 a, u64 b, u64 c) {
  const U last = 8 * sizeof(U) - 1;
  const vec<U, N> v = vector_of<U, N>(a, b), count = vector_of<U, N>(c, a) & last;
  return digest<U, N>((v << count | v >> (-count & last)) + (v << 3 | ~v >> (last - 2)));
}

template <int BYTES> u64 swapped(ubits<8 * BYTES> a) {
  ubits<8 * BYTES> result = 0;
  for (int i = 0; i < BYTES; i++) result |= (a >> 8 * i & 0xff) << 8 * (BYTES - 1 - i);
  return result;
}

template <class U> u64 counted_bits(U a) {
  return __builtin_popcountl(a) + 100 * (a ? __builtin_clzl(a) : 64) + 10000 * (a ? __builtin_ctzl(a) : 64);
}

template <class T> u64 extremes(T a, T b) {
  const T least = a < b ? a : b, most = a < b ? b : a;
  return mix(mix(least, most), a < 0 ? -(u64)a : a) + (a > b) - (a < b);
}

// ---- integers of other widths ----

template <int BITS> ubits<BITS> widened(u64 low, u64 high) { return (ubits<WIDEST>)high << 32 << 32 | low; }
template <int BITS> u64 narrowed(ubits<BITS> a) { return mix((ubits<WIDEST>)a >> 32 >> 32, a); }

template <int BITS> u64 odd_arithmetic(u64 p, u64 q, u32 count) {
  const auto a = widened<BITS>(p, q), b = widened<BITS>(q, ~p);
  const sbits<BITS> s = a, t = b;
  count %= BITS;
  const u64 tests = (a < b) + 2 * (s <= t) + 4 * (a == (b ^ a << 1));
  return narrowed<BITS>(a * b + (a << count) - (b >> count) ^ (ubits<BITS>)(s >> count)) + tests;
}

template <int BITS> u64 odd_extremes(u64 p, u64 q, u32 count) {
  typedef ubits<BITS> U;
  const U a = widened<BITS>(p, q), b = widened<BITS>(q, p), sum = a + (b | 1);
  const sbits<BITS> s = a, t = b;
  const U turned = a << 1 | b >> (BITS - 1), capped = sum < a ? (U)-1 : sum;
  const U parts[] = {(U)(s < t ? s : t), s < 0 ? (U)-a : a, a > b ? (U)(a - b) : (U)0, turned, capped};
  return narrowed<BITS>(parts[count % 5]);
}

template <int BITS> u64 odd_division(u64 p, u64 q, u32 count) {
  const ubits<BITS> a = widened<BITS>(p, q), b = widened<BITS>(q, p) >> count % BITS | 1;
  const sbits<BITS> s = a, t = b << 1 | 2;
  return mix(narrowed<BITS>(a / b ^ a % b), narrowed<BITS>(s / t ^ s % t));
}

template <int BITS> u64 odd_floats(u64 p, u64 q) {
  const sbits<BITS> s = widened<BITS>(p, q);
  const double halved = (double)s / 2;
  return mix(__builtin_bit_cast(u32, (float)s), narrowed<BITS>((sbits<BITS>)halved));
}

template <class A, class B, int FIRST, int SECOND, int THIRD> u64 bit_fields(u64 p, u64 q, u32 which) {
  struct __attribute__((packed)) { A first : FIRST; B second : SECOND; A third : THIRD; } records[2] = {};
  auto &record = records[which % 2];
  record.first = p, record.second = q, record.third = p >> 7;
  record.second ^= record.first;
  const auto copy = records[which / 2 % 2];
  return mix(mix(copy.first, copy.second), copy.third);
}

// ---- bytes ----

template <class T, int N> u64 vector_to_words(u64 a, u64 b) {
  auto v = vector_of<T, N>(a, b);
  v += v >> 1 ^ ~v;
  u64 words[(N * sizeof(T) + 7) / 8] = {}, sum = 0;
  __builtin_memcpy(words, &v, N * sizeof(T));
  for (u64 word : words) sum = mix(sum, word);
  return sum;
}

template <class U, int N> u64 vector_as_integer(u64 a, u64 b, u32 count) {
  enum { BYTES = N * sizeof(U) < WIDEST / 8 ? N * sizeof(U) : WIDEST / 8 };
  auto v = vector_of<U, N>(a, b);
  v += v;
  ubits<WIDEST> whole = 0;
  __builtin_memcpy(&whole, &v, BYTES);
  whole = (ubits<8 * BYTES>)whole + ((ubits<8 * BYTES>)whole >> count % 8);
  __builtin_memcpy(&v, &whole, BYTES);
  return digest<U, N>(v + v);
}

template <class U, int N> u64 lane_mask(u64 a, u64 b) {
  const auto less = vector_of<U, N>(a, b) < vector_of<U, N>(b, ~a);
  u64 mask = 0;
  for (int i = 0; i < N; i++) mask |= (u64)(less[i] & 1) << i;
  return mask * 4 + (__builtin_reduce_or(less) != 0) + 2 * (__builtin_reduce_and(less) != 0);
}

#ifndef __OPENCL_CPP_VERSION__
template <class U> u64 booleans(u64 a, u64 b, u32 which) {
  typedef bool Eight __attribute__((ext_vector_type(8)));
  Eight all[2] = {__builtin_convertvector(vector_of<U, 8>(a, b) > (U)b, Eight), __builtin_bit_cast(Eight, (u8)a)};
  all[which % 2] ^= all[which / 2 % 2] & __builtin_bit_cast(Eight, (u8)b);
  return __builtin_bit_cast(u8, all[0]) + 256 * digest<U, 8>(__builtin_convertvector(all[1], vec<U, 8>) & (U)1);
}
#endif

template <class T, int N> u64 reduced(u64 a, u64 b) {
  const auto v = vector_of<T, N>(a, b);
  return mix(mix(__builtin_reduce_max(v), __builtin_reduce_min(v)), __builtin_reduce_xor(v));
}

template <class A, class B, int N> u64 punned(u64 a, u64 b, u32 which) {
  struct __attribute__((packed)) Record { A head; B tail[N]; } record, copies[2] = {};
  const u64 words[6] = {a, b, ~a, a ^ b, ~b, a + b};
  __builtin_memcpy(&record, (const u8 *)words + 3, sizeof record);
  copies[which % 2] = record;
  return mix(mix(copies[0].head, copies[1].tail[N - 1]), record.tail[which % N]);
}

inline u64 moved(u64 a, u64 b, u32 to, u32 from, u32 size) {
  u64 words[4] = {a, b, ~a, a ^ b};
  __builtin_memset((u8 *)words + from % 8, (u8)b, size % 5);
  __builtin_memmove((u8 *)words + to % 16, (u8 *)words + from % 16, size % 17);
  return mix(mix(words[0], words[1]), mix(words[2], words[3]));
}

// ---- addresses as integers. `offset` is often the same for all work-items ----

template <class T> u64 address_of(T *pointer) { return reinterpret_cast<u64>(pointer); }
inline u32 &word_at(u64 address) { return *reinterpret_cast<u32 *>(address); }

// Reaches a word of one of two arrays of four, by a way that hides where its address came from.
template <int WAY> u32 &reach(u32 *first, u32 *second, u64 n, u64 offset, u64 *spare) {
  const u64 a = address_of(first), b = address_of(second);
  offset &= 12;
  switch (WAY) {
  case 0: return word_at(n + a - 8);
  case 1: return word_at(offset + (offset & 4 ? a : b));
  case 2: return word_at(n + (a + (b - a) * (offset >> 3)) - 12);
  case 3: return word_at((a + 7 & -8ul) + (offset & 4));
  case 4: return word_at((a ^ offset * n) ^ offset * 12);
  case 5: {
    u64 address = a;
    for (u64 i = 0; i < (offset & n); i += 4) address = address - a < 16 ? b + i : a + i;
    return word_at(n + address - 12);
  }
  case 6: {
    const u32 halves[] = {(u32)a, (u32)(a >> 32), (u32)b, (u32)(b >> 32)};
    return word_at(n + (halves[offset >> 2 & 2] | (u64)halves[(offset >> 2 & 2) + 1] << 32));
  }
  default:
    spare[n - 12] = a;
    return word_at(n + spare[n / 13]);
  }
}

template <int WAY> u64 private_words(u64 p, u64 q, u64 n, u64 offset, u64 *spare) {
  alignas(8) u32 first[4] = {(u32)p, (u32)q, (u32)~p, (u32)(p + q)}, second[4] = {(u32)~q, 1, (u32)(p ^ q), 2};
  const u32 old = reach<WAY>(first, second, n, offset, spare)++;
  return mix(mix(old, first[q % 4]), second[p % 4]);
}

// Each work-item has a row of the tile, and all of a group write the same to the last row.
template <int WAY> u64 local_words(u32 *tile, u64 x, u64 p, u64 n, u64 offset, u64 *spare) {
  u32 *own = tile + x % GROUP * ROW, *common = tile + GROUP * ROW;
  barrier();
  for (u32 i = 0; i < ROW; i++) own[i] = p >> i, common[i] = x / GROUP * 8 + i;
  barrier();
  const u32 old = reach<WAY>(own, own + 4, n, offset, spare)++;
  return mix(mix(old, own[p % ROW]), reach<WAY>(common, common + 4, n, offset, spare));
}

// ---- control flow ----

template <class U> u64 narrow_loop(U first, u32 trips, u64 step) {
  u64 sum = 0;
  for (U i = first, end = first + trips % 9; i != end; i++) sum += i * step ^ sum >> 3;
  return sum;
}

template <class U> u64 series(U count) {
  U sum = 0;
  for (U i = 0; i < count % 50; i++) sum += i * i;
  return sum;
}

template <class T, int FIRST> u64 table(T key, u64 other) {
  switch ((int)(key % 8) + FIRST) {
  case FIRST - 3: return 17;
  case FIRST: return 5;
  case FIRST + 1: case FIRST + 4: return 99;
  case FIRST + 2: return 3;
  case FIRST + 5: return 1000;
  case FIRST + 7: return other;
  default: return 8;
  }
}

template <int BITS> u64 odd_switch(u64 key, u64 other) {
  switch (key & ((1ul << BITS) - 1) & (other | 1ul << (BITS - 1) | 3)) {
  case 0: return other * 3;
  case 1: return other >> 3;
  case 1ul << (BITS - 1): return other + key;
  case (1ul << BITS) - 1: return ~other;
  default: return key;
  }
}
