#pragma OPENCL EXTENSION cl_khr_fp16 : enable

//! run divide size=5
//!   buffer i32 7 -7 7 -2147483648 100 => 3 -3 -1 -2147483648 14
//!   buffer i32 2 2 0 -1 7 => 1 -1 7 0 2
kernel void divide(global int *a, global int *b) {
  int i = get_global_id(0), x = a[i], y = b[i];
  a[i] = x / y;
  b[i] = x % ((volatile global int *)b)[i];
}

//! run divide_long size=3
//!   buffer u64 0xfffffffffffff 100 9 => 0x5555555555555 33 3
//!   value u64 3
//! run divide_long size=2
//!   buffer u64 0xffffffffffffffff 5 => 0x5555555555555555 1
//!   value u64 3
kernel void divide_long(global ulong *a, ulong by) { a[get_global_id(0)] /= by; }

//! run integers
//!   buffer i32 0*12 => 2147483647 -5 27 2 0 1073741822 5 -40 3 0x40000001 -5 -1
//!   value i32 -5
//!   value i32 20
kernel void integers(global int *out, int a, int b) {
  out[0] = add_sat(INT_MAX, b), out[1] = min(a, b), out[2] = clz(b), out[3] = popcount(b);
  out[4] = sub_sat(5u, (uint)b), out[5] = hadd(INT_MAX / 2, INT_MAX / 2 - 1), out[6] = abs(a);
  out[7] = mad24(a, 12, b), out[8] = clamp(b, a, 3), out[9] = rotate(b, 28);
  out[10] = bitselect(b, a, -1), out[11] = mul_hi(a, b);
}

//! run conversions
//!   buffer i32 0*10 => -2 -2 -3 -2 0 255 127 2147483647 16777218 16777216
//!   value f32 -2.5
//!   value i32 16777217
kernel void conversions(global int *out, float x, int big) {
  out[0] = x, out[1] = convert_int_rte(x), out[2] = convert_int_rtn(x), out[3] = convert_int_rtp(x);
  out[4] = convert_uchar_sat(x), out[5] = convert_uchar_sat(big), out[6] = convert_char_sat(x * -99);
  out[7] = convert_int_sat(x * -1e30f), out[8] = convert_float_rtp(big), out[9] = convert_float_rtz(big);
}

//! run comparisons size=4
//!   buffer f32 1 2 NaN inf
//!   buffer u32 0*4 => 0x63 0x44 0x0a 0x12
kernel void comparisons(global float *in, global uint *out) {
  float x = in[get_global_id(0)];
  out[get_global_id(0)] = (x < 2) | (x != 2) << 1 | (x == 2) << 2 | isnan(x) << 3 | isinf(x) << 4 |
                          isless(x, 1.5f) << 5 | isnormal(x) << 6;
}

//! run functions
//!   buffer f32 0*12 => 0.598472 -0.801144 12.1825 0.916291 9.88212 0.5 2 0.625 2 -0.5 1 20
//!   value f32 2.5
kernel void functions(global float *out, float x) {
  int n;
  out[0] = sincos(x, out + 1), out[2] = native_exp(x), out[3] = log(x), out[4] = pow(x, x);
  out[5] = fract(x, out + 6), out[7] = frexp(x, &n), out[8] = n;
  out[9] = remquo(x, 3, &n), out[10] = n, out[11] = ldexp(x, 3);
}

//! run geometry
//!   buffer f32 0*12 => 5 5e30 0.6 0.8 0 0 0 25 0 -1 0 3
//!   value f32 3 4 0 0
kernel void geometry(global float *out, float4 v) {
  out[0] = length(v), out[1] = distance(v * 1e30f, (float4)0);
  vstore2(normalize(v.xy * 1e-30f), 1, out);
  vstore2(normalize(v.zw), 2, out);
  out[6] = dot(v.xy, v.zw), out[7] = dot(v, v);
  vstore2(normalize((float2)(v.x, -INFINITY)), 4, out);
  vstore2(cross(v.xyz, (float3)(0, 1, 0)).yz, 5, out);
}

//! run vectors
//!   buffer i32 0..16 => 3 2 1 0 4 20 6 40 2 7 4 0 0x04030201 2 14 15
//!   value u32 1
kernel void vectors(global int4 *data, uint one) {
  int4 a = data[0], b = data[1];
  data[0] = a.wzyx;
  data[1] = select(b, (int4)(10, 20, 30, 40), (a & 1) != 0);
  data[2] = shuffle2(a, b, (uint4)(2, 7, 12, 0) * one);
  data[3].x = as_int(convert_uchar4(a + 1));
  data[3].y = a[one + 1];
}

//! run halves
//!   buffer u16 0x3c00 0x4200 0*4 => 0x3c00 0x4200 0x3555 0x3556 0x4400 0x3eee
kernel void halves(global half *data) {
  float2 v = vload_half2(0, data);
  vstore_half(v.x / v.y, 2, data);
  vstore_half_rtp(v.x / v.y, 3, data);
  data[4] = data[0] + data[1], data[5] = sqrt(data[1]);
}
