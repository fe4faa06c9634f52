//! Texel formats and sampling.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use zemock_image::{Addressing::*, Channels::*, NumericFormat::*, Swizzle::*, *};

struct Memory(Vec<u8>);

impl Bytes for Memory {
    fn load(&self, offset: u64, into: &mut [u8]) {
        into.copy_from_slice(&self.0[offset as usize..][..into.len()]);
    }

    fn store(&mut self, offset: u64, bytes: &[u8]) {
        self.0[offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

fn seeded() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::XorShift)
}

fn plain(bits: u8, count: u8) -> Channels {
    Plain { bits, count }
}

fn rgba(channels: Channels, number: NumericFormat) -> Format {
    Format::new(channels, number, Swizzle::RGBA).expect("kernels take this format")
}

fn floats(values: [f32; 4]) -> Texel {
    values.map(f32::to_bits)
}

fn all_formats() -> Vec<Format> {
    let plain =
        [8, 16, 32].into_iter().flat_map(|bits| (1..=4).map(move |count| plain(bits, count)));
    let layouts = plain.chain([R10G10B10A2, B5G6R5, B5G5R5A1, Nv12, Yuyv, Yvyu, Uyvy, Vyuy]);
    let numbers = [Unsigned, Signed, Unorm, Snorm, Srgb, Float];
    let formats =
        layouts.flat_map(|it| numbers.map(|number| Format::new(it, number, Swizzle::RGBA)));
    formats.flatten().collect()
}

/// With room for a plane of chroma in each slice.
fn surface(kind: Kind, size: [u32; 3], format: Format) -> Surface {
    let row_pitch = u64::from(size[0].next_multiple_of(2) * u32::from(format.channels().size()));
    Surface { kind, size, row_pitch, slice_pitch: 2 * row_pitch * u64::from(size[1]), format }
}

#[test]
fn texels_mean_what_opencl_says() {
    let bgra = Format::new(plain(8, 4), Unsigned, [Blue, Green, Red, Alpha]).unwrap();
    let argb = Format::new(plain(8, 4), Unsigned, [Green, Blue, Alpha, Red]).unwrap();
    let luminance = Format::new(plain(8, 1), Unsigned, [Red, Red, Red, One]).unwrap();
    let depth = Format::new(plain(16, 1), Unorm, [Depth, Zero, Zero, Zero]).unwrap();
    for (format, stored, seen) in [
        (rgba(plain(8, 4), Unorm), 0xff_33_00_ff, floats([1.0, 0.0, 0.2, 1.0])),
        (rgba(plain(8, 2), Snorm), 0x81_7f, floats([1.0, -1.0, 0.0, 1.0])),
        (rgba(plain(16, 2), Signed), 0x8000_fffe, [-2i32 as u32, -32768i32 as u32, 0, 1]),
        (rgba(plain(16, 3), Float), 0x7c00_c000_3800, floats([0.5, -2.0, f32::INFINITY, 1.0])),
        (rgba(plain(32, 4), Unsigned), 4 << 96 | 3 << 64 | 2 << 32 | 1, [1, 2, 3, 4]),
        (rgba(B5G6R5, Unorm), 0xf800, floats([1.0, 0.0, 0.0, 1.0])),
        (rgba(B5G5R5A1, Unorm), 0x001f, floats([0.0, 0.0, 1.0, 0.0])),
        (rgba(R10G10B10A2, Unorm), 0x400f_fc00, floats([0.0, 1.0, 0.0, 1.0 / 3.0])),
        (rgba(plain(8, 4), Srgb), 0x33_ff_80_00, floats([0.0, 0.215_860_5, 1.0, 0.2])),
        (bgra, 0x04_03_02_01, [3, 2, 1, 4]),
        (argb, 0x04_03_02_01, [2, 3, 4, 1]),
        (luminance, 9, [9, 9, 9, 1]),
        (depth, 0xffff, floats([1.0, 0.0, 0.0, 0.0])),
    ] {
        assert_eq!(format.decode(stored), seen, "{format:?}");
        assert_eq!(format.encode(seen), stored, "{format:?}");
    }
    assert_eq!(rgba(plain(8, 1), Snorm).decode(0x80)[0], (-1f32).to_bits());
}

#[test]
fn writes_saturate_and_round_to_even() {
    for (number, given, stored) in [
        (Unsigned, [256, u32::MAX, 255, 0], 0x00_ff_ff_ff),
        (Signed, [128, -129, -1, i32::MIN].map(|n| n as u32), 0x80_ff_80_7f),
        (Unorm, floats([2.0, -1.0, f32::NAN, 0.5]), 0x80_00_00_ff),
        (Snorm, floats([f32::INFINITY, -2.0, f32::NAN, -0.5]), 0xc0_00_81_7f),
    ] {
        assert_eq!(rgba(plain(8, 4), number).encode(given), stored, "{number:?}");
    }
}

#[test]
fn what_was_read_is_written_back_unchanged() {
    let mut rng = seeded();
    for format in all_formats().into_iter().filter(|format| !format.channels().shares_chroma()) {
        for _ in 0..2000 {
            let stored = rng.random::<u128>() >> (128 - 8 * u32::from(format.channels().size()));
            let (seen, again) = (format.decode(stored), format.encode(format.decode(stored)));
            // Two codes mean -1, and a NaN may become quiet.
            let is_special = |bits| f32::from_bits(bits) == -1.0 || f32::from_bits(bits).is_nan();
            let excused =
                matches!(format.number(), Snorm | Float) && seen.map(is_special) != [false; 4];
            assert!(again == stored || excused, "{format:?} {stored:#x} {again:#x}");
        }
    }
}

#[test]
fn each_mode_addresses_and_filters() {
    let line = surface(Kind::Image1D, [4, 1, 1], rgba(plain(32, 1), Float));
    let memory = Memory([10f32, 20.0, 30.0, 40.0].map(f32::to_le_bytes).concat());
    let at = [-1.25, -0.25, 0.0, 1.25, 3.75, 4.0, 5.5];
    for (addressing, is_linear, expected) in [
        (Border, false, [0.0, 0.0, 10.0, 20.0, 40.0, 0.0, 0.0]),
        (Edge, false, [10.0, 10.0, 10.0, 20.0, 40.0, 40.0, 40.0]),
        (Repeat, false, [30.0, 40.0, 10.0, 20.0, 40.0, 10.0, 20.0]),
        (Mirror, false, [20.0, 10.0, 10.0, 20.0, 40.0, 40.0, 30.0]),
        (Border, true, [0.0, 2.5, 5.0, 17.5, 30.0, 20.0, 0.0]),
        (Edge, true, [10.0, 10.0, 10.0, 17.5, 40.0, 40.0, 40.0]),
        (Repeat, true, [32.5, 32.5, 25.0, 17.5, 32.5, 25.0, 20.0]),
        (Mirror, true, [17.5, 10.0, 10.0, 17.5, 40.0, 40.0, 30.0]),
    ] {
        for (is_normalized, scale) in [(false, 1.0), (true, 0.25)] {
            let sampler = Sampler { addressing, is_linear, is_normalized };
            assert_eq!(Sampler::from_bits(sampler.to_bits()), sampler);
            let seen = at.map(|x| sampler.sample(&line, &memory, [x * scale, 7.0, 7.0]));
            assert_eq!(seen, expected.map(|red| floats([red, 0.0, 0.0, 1.0])), "{sampler:?}");
        }
    }
}

#[test]
fn slices_blend_and_layers_do_not() {
    let sampler = Sampler { addressing: Edge, is_linear: true, is_normalized: false };
    let red = |kind, at| {
        let surface = surface(kind, [2, 2, 2], rgba(plain(32, 1), Float));
        let mut memory = Memory(vec![0; surface.extent() as usize]);
        for i in 0..8 {
            surface.write(&mut memory, [i & 1, i >> 1 & 1, i >> 2], floats([i as f32; 4])).unwrap();
        }
        f32::from_bits(sampler.sample(&surface, &memory, at)[0])
    };
    assert_eq!(red(Kind::Image3D, [1.0, 0.75, 1.25]), 0.5 + 0.5 + 3.0);
    let layers = [-3.0, 0.5, 0.6, 9.0].map(|layer| red(Kind::Image2DArray, [1.0, 0.75, layer]));
    assert_eq!(layers, [1.0, 1.0, 5.0, 5.0]);
}

#[test]
fn neighbours_share_their_chroma() {
    for (channels, bytes) in [
        (Yuyv, vec![0, 51, 255, 102]),
        (Yvyu, vec![0, 102, 255, 51]),
        (Uyvy, vec![51, 0, 102, 255]),
        (Vyuy, vec![102, 0, 51, 255]),
        (Nv12, vec![0, 255, 51, 102]),
    ] {
        let (pair, mut memory) =
            (surface(Kind::Image2D, [2, 1, 1], rgba(channels, Unorm)), Memory(bytes));
        let seen = [0, 1].map(|x| pair.read(&memory, [x, 0, 0]));
        assert_eq!(seen, [0.0, 1.0].map(|y| Ok(floats([0.4, y, 0.2, 1.0]))), "{channels:?}");
        assert_eq!(pair.write(&mut memory, [0; 3], [0; 4]), Err(Misuse::SharedChroma));
    }
}

#[test]
fn no_access_leaves_the_extent() {
    use Kind::*;
    let (mut rng, formats) = (seeded(), all_formats());
    for round in 0..30_000 {
        let kind = [Buffer, Image1D, Image1DArray, Image2D, Image2DArray, Image3D][round % 6];
        let used = kind.coordinates();
        let size = std::array::from_fn(|axis| if axis < used { rng.random_range(1..6) } else { 1 });
        let surface = surface(kind, size, formats[rng.random_range(0..formats.len())]);
        let memory = Memory(vec![0; surface.extent() as usize]);
        let at = [(); 3].map(|()| match rng.random_range(0..8) {
            0 => f32::from_bits(rng.random()),
            1 => [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -1e-30][round / 6 % 4],
            _ => rng.random_range(-2.0..7.0),
        });
        Sampler::from_bits(rng.random()).sample(&surface, &memory, at);
        let at = at.map(|at| at as i32);
        let is_inside = (0..used).all(|axis| (0..size[axis] as i32).contains(&at[axis]));
        assert_eq!(surface.read(&memory, at).is_ok(), is_inside, "{surface:?} {at:?}");
    }
}
