//! Random matrix products and 2D block accesses of the IR, against plain models, in every tier.

use std::sync::Arc;

use zemock_exec::{
    Access, Argument, CompileOptions, CompiledKernel, Fault, Kernel, Parameter, Signature,
};
use zemock_ir::matrix::Precision::{self, *};
use zemock_ir::matrix::{BlockAccess, Holder, Product, Region};
use zemock_ir::ops::{Func, Width};
use zemock_ir::{Align, Function, Input, Op, Terminator, Value, WorkItemId, text};
use zemock_math::Real;

use crate::device::{self, Device, TIERINGS};
use crate::log::{Log, merge};
use crate::random::Random;
use crate::toolchain::rounds;

/// Who holds the images, and how many work-items that is.
fn holders(random: &mut Random) -> (Holder, usize) {
    let lanes = random.pick(&[1, 8, 16, 32]);
    (if lanes == 1 { Holder::WorkItem } else { Holder::SubGroup }, lanes)
}

/// The shares of an image, one work-item's after another.
fn deal(image: &[u8], unit: usize, lanes: usize) -> Vec<u8> {
    let mut image = image.to_vec();
    image.resize(image.len().next_multiple_of(unit * lanes), 0);
    (0..lanes)
        .flat_map(|lane| image.chunks(unit).skip(lane).step_by(lanes).flatten())
        .copied()
        .collect()
}

fn argument(f: &mut Function, index: usize) -> Value {
    f.leaf(Op::Input(Input::Argument { index: index as u32, offset: 0 }), Width::W64)
}

/// A kernel in which each work-item copies its share of each of the first arguments into a private
/// buffer, runs `body` on those, and copies the first back.
fn kernel_around(shares: &[usize], body: impl FnOnce(&mut Function, &[Value])) -> String {
    let mut f = Function::default();
    let id = f.leaf(Op::WorkItemId(WorkItemId::Global(0)), Width::W64);
    let copy = Op::Copy { target_align: Align::BYTE, source_align: Align::BYTE };
    let mut copies = Vec::new();
    for (index, &share) in shares.iter().enumerate() {
        let (base, offset) =
            (argument(&mut f, index), f.with_constant(Func::Mul, id, share as u64));
        let (buffer, own) = (f.private(share as u64), f.apply(Func::Add, [base, offset]));
        let size = f.constant(Width::W64, share as u64);
        f.push(copy, Width::W8, &[buffer, own, size]);
        copies.push([own, buffer, size]);
    }
    body(&mut f, &Vec::from_iter(copies.iter().map(|[_, buffer, _]| *buffer)));
    f.push(copy, Width::W8, &copies[0]);
    f.terminate(Terminator::Return);
    f.to_string()
}

struct Outcome {
    arrays: Vec<zemock_exec::Region>,
    result: Result<(), Fault>,
    log: Arc<Log>,
}

/// Runs the text of a kernel as one group, in each tier.
fn run(kernel: &str, arrays: &[Vec<u8>], items: usize, lanes: usize) -> [Outcome; TIERINGS.len()] {
    TIERINGS.map(|tiering| {
        let function = text::parse(kernel).expect("what the printer wrote");
        assert_eq!(function.to_string(), kernel);
        let parameters = vec![Parameter::Pointer; arrays.len()];
        let signature = Signature { parameters, ..Signature::default() };
        let compiled = CompiledKernel::new(
            signature,
            function,
            CompileOptions { tiering, ..Default::default() },
        );
        let compiled: Arc<dyn Kernel> = Arc::new(compiled.expect("a small kernel"));
        let mut device = Device::default();
        let arrays: Vec<_> = arrays.iter().map(|bytes| device.allocate(bytes)).collect();
        let arguments: Vec<Argument> = arrays.iter().map(device::pointer).collect();
        let mut launch = device.launch([1; 3], [items as u32, 1, 1], arguments);
        launch.sub_group_size = lanes.max(8) as u32;
        let log = Log::watch(&mut launch);
        Outcome { arrays, result: device::run(&compiled, launch), log }
    })
}

/// The bits of an element. Most floats are near one, so that their sums round, and a few are wild.
fn element(random: &mut Random, precision: Precision) -> u32 {
    let near_one = (random.word() as i32) as f32 / (1 << 29) as f32;
    let bits = match precision {
        _ if !precision.is_float() || random.below(500) == 0 => random.word(),
        _ => encode(precision, near_one),
    };
    bits & (u32::MAX >> (32 - precision.bits()))
}

fn encode(precision: Precision, value: f32) -> u32 {
    let value = if value.is_nan() { f32::NAN } else { value };
    match precision {
        Half => zemock_math::Half::narrow(value).0.into(),
        BFloat => zemock_math::BFloat::narrow(value).0.into(),
        _ => value.to_bits(),
    }
}

fn float(precision: Precision, bits: u32) -> f32 {
    match precision {
        Half => zemock_math::Half(bits as u16).widen(),
        BFloat => f32::from_bits(bits << 16),
        Tf32 => f32::from_bits(bits >> 13 << 13),
        _ => f32::from_bits(bits),
    }
}

fn integer(precision: Precision, bits: u32) -> i64 {
    let is_negative = matches!(precision, S2 | S4 | S8) && bits >> (precision.bits() - 1) != 0;
    i64::from(bits) - (i64::from(is_negative) << precision.bits())
}

/// The image of a matrix in blocks of `columns`, with `packed` rows side by side.
fn image(matrix: &[Vec<u32>], precision: Precision, columns: u8, packed: usize) -> Vec<u8> {
    let mut bits = Vec::new();
    for first in (0..matrix[0].len()).step_by(columns.into()) {
        for rows in matrix.chunks(packed) {
            let elements = (first..first + usize::from(columns))
                .flat_map(|x| rows.iter().map(move |row| row[x]));
            bits.extend(
                elements.flat_map(|it| (0..precision.bits()).map(move |bit| (it >> bit & 1) as u8)),
            );
        }
    }
    bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |high, bit| high << 1 | bit)).collect()
}

fn random_product(random: &mut Random, holder: Holder) -> Product {
    let integers = [U2, S2, U4, S4, U8, S8];
    let (a, b, sums) = match random.below(5) {
        0 => (Half, Half, [Half, Float]),
        1 => (BFloat, BFloat, [BFloat, Float]),
        2 => (Tf32, Tf32, [Float; 2]),
        _ => (random.pick(&integers), random.pick(&integers), [I32; 2]),
    };
    Product {
        holder,
        rows: random.pick(&[1, 2, 3, 7, 8, 32]),
        columns: random.pick(&[8, 16]),
        depth: 8 * a.per_word().min(b.per_word()).min(8) as u8,
        column_blocks: random.pick(&[1, 1, 4]),
        depth_blocks: random.pick(&[1, 1, 2]),
        a,
        b,
        c: random.pick(&[Some(sums[0]), Some(sums[1]), None]),
        d: random.pick(&sums),
        a_unit: random.pick(&[1, 2, 4]),
    }
}

/// One element of D, from a row of A and a column of B.
fn sum(product: Product, c: u32, terms: impl Iterator<Item = (u32, u32)>) -> u32 {
    let Product { a: of_a, b: of_b, d, .. } = product;
    if d == I32 {
        let products = terms.map(|(a, b)| integer(of_a, a) * integer(of_b, b));
        return (product.c.map_or(0, |_| i64::from(c)) + products.sum::<i64>()) as u32;
    }
    let start = product.c.map_or(0.0, |of_c| float(of_c, c));
    encode(d, terms.fold(start, |sum, (a, b)| float(of_a, a).mul_add(float(of_b, b), sum)))
}

#[test]
fn products_equal_sums_in_the_order_of_k() {
    const SETS: usize = 3;
    let mut random = Random::new();
    for _ in 0..80 * rounds() {
        let (holder, lanes) = holders(&mut random);
        let product = random_product(&mut random, holder);
        let ([m, n, k], of_c) = (product.shape(), product.c.unwrap_or(product.d));
        let of_sums = |matrix: &[Vec<u32>], precision: Precision| {
            deal(&image(matrix, precision, product.columns, 1), precision.bits() / 8, lanes)
        };
        let (mut arrays, mut expected) = ([const { Vec::new() }; 3], Vec::new());
        // A share of the sums has room for 32-bit elements.
        let room = 4 * (m * n).div_ceil(lanes);
        for _ in 0..SETS {
            let [a, b, c] =
                [(m, k, product.a), (k, n, product.b), (m, n, of_c)].map(|(rows, columns, ty)| {
                    let mut row = |_| (0..columns).map(|_| element(&mut random, ty)).collect();
                    (0..rows).map(&mut row).collect::<Vec<Vec<u32>>>()
                });
            let cell =
                |y: usize, x: usize| sum(product, c[y][x], (0..k).map(|i| (a[y][i], b[i][x])));
            let d: Vec<Vec<u32>> = (0..m).map(|y| (0..n).map(|x| cell(y, x)).collect()).collect();
            let (c, d) = (of_sums(&c, of_c), of_sums(&d, product.d));
            for share in c.chunks(c.len() / lanes) {
                arrays[0].extend(share.iter().chain(std::iter::repeat(&0)).take(room));
            }
            arrays[1].extend(deal(
                &image(&a, product.a, product.depth, 1),
                product.a_unit.into(),
                lanes,
            ));
            arrays[2].extend(deal(
                &image(&b, product.b, product.columns, product.b.per_word()),
                4,
                lanes,
            ));
            expected.extend(d.chunks(d.len() / lanes).map(<[u8]>::to_vec));
        }
        let shares = arrays.each_ref().map(|array| array.len() / (SETS * lanes));
        let kernel = kernel_around(&shares, |f, it| f.matrix_product(product, it[0], it[1], it[2]));
        for Outcome { arrays, result, log } in run(&kernel, &arrays, SETS * lanes, lanes) {
            assert_eq!((result, log.faults.lock().len()), (Ok(()), 0), "{kernel}");
            let sums = device::contents(&arrays[0]);
            let is_right =
                sums.chunks(room).zip(&expected).all(|(got, want)| got.starts_with(want));
            assert!(is_right, "in sub-groups of {lanes}:\n{kernel}");
        }
    }
}

/// For each element of the image, its row and column from the start of the first block, unless it
/// is padding.
fn origins(block: BlockAccess) -> Vec<Option<[i64; 2]>> {
    let (size, mut all) = (block.element.bytes() as usize, Vec::new());
    let [width, height] = [block.width, block.height].map(i64::from);
    let [rows, columns] = if block.transpose { [width, height] } else { [height, width] };
    let packed = if block.transform { (4 / size as i64).max(1) } else { 1 };
    for index in 0..i64::from(block.count) {
        let [top, left] = if block.downwards { [index * height, 0] } else { [0, index * width] };
        for first in (0..rows).step_by(packed as usize) {
            for column in 0..(columns as u64).next_power_of_two() as i64 {
                all.extend((first..first + packed).map(|row| {
                    let [y, x] = if block.transpose { [column, row] } else { [row, column] };
                    (row < rows && column < columns).then_some([top + y, left + x])
                }));
            }
        }
        all.resize((all.len() * size).next_multiple_of(block.padding.into()) / size, None);
    }
    all
}

/// A kernel with one access, to a region that starts `base` bytes into its second argument.
fn block_kernel(block: BlockAccess, share: usize, region: Region<i64>) -> String {
    kernel_around(&[share], |f, buffers| {
        let Region { base, width, height, pitch, x, y } = region;
        let [base, width, height, pitch, x, y] =
            [base, width, height, pitch, x, y].map(|it| f.constant(Width::W64, it as u64));
        let memory = argument(f, 1);
        let base = f.apply(Func::Add, [memory, base]);
        f.block_access(block, Region { base, width, height, pitch, x, y }, buffers[0]);
    })
}

#[test]
fn blocks_move_and_record_just_the_elements_within_their_region() {
    let mut random = Random::new();
    for _ in 0..200 * rounds() {
        let (holder, lanes) = holders(&mut random);
        let access = random.pick(&[Access::Read, Access::Write]);
        let element = random.pick(&[Width::W8, Width::W16, Width::W32, Width::W64]);
        let [downwards, transpose, transform] = [(); 3].map(|()| random.below(3) == 0);
        let block = BlockAccess {
            holder,
            count: random.pick(&[1, 2, 4]),
            downwards,
            transpose,
            transform,
            padding: random.pick(&[1, 64]),
            unit: random.pick(&[1, 2, 4, 8]),
            restricted: false,
            ..BlockAccess::new(
                access,
                element,
                [(); 2].map(|()| random.pick(&[1, 3, 8, 12, 16, 32])),
            )
        };
        let size = element.bytes() as usize;
        let [columns, height, gap, x, y] =
            [60, 40, 9, 50, 30].map(|limit| random.below(limit) as i64);
        let width = columns * size as i64;
        let region = Region { base: 0, width, height, pitch: width + gap, x: x - 12, y: y - 12 };

        let mut bytes = |count: usize| (0..count).map(|_| random.word() as u8).collect::<Vec<_>>();
        let origins = origins(block);
        let (memory, image) =
            (bytes((region.pitch * height) as usize), bytes(origins.len() * size));
        let (mut loaded, mut stored, mut reached) =
            (vec![0; image.len()], memory.clone(), Vec::new());
        for (index, origin) in origins.iter().enumerate() {
            let Some([y, x]) = origin.map(|[y, x]| [region.y + y, region.x + x]) else { continue };
            if (0..height).contains(&y) && (0..columns).contains(&x) {
                let at = (y * region.pitch) as usize + x as usize * size;
                loaded[index * size..][..size].copy_from_slice(&memory[at..][..size]);
                stored[at..][..size].copy_from_slice(&image[index * size..][..size]);
                reached.push((at as u64, (at + size) as u64));
            }
        }
        let [shares, loaded] = [image, loaded].map(|it| deal(&it, block.unit.into(), lanes));
        let expected = if access == Access::Read {
            [loaded, memory.clone()]
        } else {
            [shares.clone(), stored]
        };
        let kernel = block_kernel(block, shares.len() / lanes, region);
        for Outcome { arrays, result, log } in run(&kernel, &[shares, memory], lanes, lanes) {
            assert_eq!((result, log.faults.lock().len()), (Ok(()), 0), "{kernel}");
            assert!(
                arrays.iter().map(device::contents).eq(expected.clone()),
                "{lanes} lanes:\n{kernel}"
            );
            let start = arrays[1].start().0;
            let heard = log.ranges(access).into_iter().filter(|range| range.0 >= start);
            assert_eq!(merge(heard.map(|(a, b)| (a - start, b - start))), merge(reached.clone()));
        }
    }
}

#[test]
fn a_broken_restriction_is_named_and_a_region_beyond_its_allocation_faults() {
    let block = BlockAccess {
        holder: Holder::SubGroup,
        ..BlockAccess::new(Access::Read, Width::W16, [16, 8])
    };
    let good = Region { base: 0, width: 64, height: 8, pitch: 128, x: 0, y: 0 };
    let outcomes = |region, items| {
        run(&block_kernel(block, 16, region), &[vec![0; 256], vec![0; 1024]], items, 16)
    };
    let cases = [
        (good, 16, None),
        (good, 10, Some("only 10 of the 16 work-items")),
        (Region { base: 32, ..good }, 16, Some("is not a multiple of 64")),
        (Region { width: 32, ..good }, 16, Some("the width of 32 bytes is not from 64")),
        (Region { width: 66, ..good }, 16, Some("the width of 66 bytes is not a multiple of 4")),
        (Region { height: 0, ..good }, 16, Some("the height of 0 rows")),
        (Region { pitch: 48, ..good }, 16, Some("the pitch of 48 bytes is less than the width")),
        (Region { pitch: 72, ..good }, 16, Some("the pitch of 72 bytes is not a multiple of 16")),
        (Region { x: -3, ..good }, 16, Some("the x coordinate -3 is not a multiple of 2")),
    ];
    for (region, items, says) in cases {
        for Outcome { result, log, .. } in outcomes(region, items) {
            let heard: Vec<_> = log.faults.lock().iter().map(Fault::to_string).collect();
            assert_eq!((result, heard.len()), (Ok(()), says.iter().len()), "{heard:?}");
            assert!(says.is_none_or(|says| heard[0].contains(says)), "{heard:?}");
        }
    }
    // The allocation ends in the middle of the last row.
    for Outcome { arrays, result, .. } in
        outcomes(Region { base: 64, x: 24, width: 128, ..good }, 16)
    {
        let address = result.expect_err("a fault").address().map(|it| it.0);
        assert_eq!(address, Some(arrays[1].start().0 + 1024));
    }
}
