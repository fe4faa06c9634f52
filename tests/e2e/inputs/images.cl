#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

/* Work-item `i` of an image that is 4 wide and 2 high. */
#define AT(i) ((int4)(i & 3, i >> 2 & 1, i >> 3, 0))

#define DOUBLE(type, axes)                                                \
    kernel void double_##type(read_only type from, write_only type to) { \
        int i = get_global_id(0);                                         \
        write_imageui(to, AT(i).axes, 2 * read_imageui(from, AT(i).axes)); \
    }
DOUBLE(image1d_buffer_t, x)
DOUBLE(image1d_t, x)
DOUBLE(image1d_array_t, xy)
DOUBLE(image2d_t, xy)
DOUBLE(image2d_array_t, xyzw)
DOUBLE(image3d_t, xyzw)

kernel void sample(read_only image2d_t image, sampler_t sampler, global float4 *io) {
    io[get_global_id(0)] = read_imagef(image, sampler, io[get_global_id(0)].xy);
}

constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
constant sampler_t repeat = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR;

kernel void literals(read_only image2d_t image, global float *out) {
    out[0] = read_imagef(image, edge, (int2)(-5, 9)).x;
    out[1] = read_imagef(image, repeat, (float2)(0, 0.25f)).x;
    out[2] = read_imageh(image, edge, (int2)(1, 0)).x;
}

kernel void halve_depth(read_write image2d_depth_t image) {
    int2 at = (int2)(get_global_id(0), 0);
    write_imagef(image, at, read_imagef(image, at) / 2);
}

kernel void ask(read_only image2d_array_t array, read_only image3d_t volume, global int *out) {
    vstore4(get_image_dim(volume), 0, out);
    out[4] = get_image_width(array);
    out[5] = get_image_height(array);
    out[6] = get_image_array_size(array);
    out[7] = get_image_channel_data_type(array) == CLK_SIGNED_INT16;
    out[8] = get_image_channel_order(volume) == CLK_BGRA;
}
