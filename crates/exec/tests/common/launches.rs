//! Runs the launches that a file in `tests/kernels` describes. Lines that start with `//!` or `;!` describe launches:
//!
//! ```text
//! run KERNEL [groups=X,Y,Z] [size=X,Y,Z] [offset=X,Y,Z] [sub=N]
//! value TYPE NUMBERS            an argument; `A..B` is a range and `A*N` a repeat
//! buffer TYPE NUMBERS [=> NUMBERS]    a pointer argument, and what it must hold afterwards
//! local BYTES
//! fails TEXT                    part of the build error or the fault
//! prints TEXT                   a line of output
//! ```

use std::sync::Arc;

use zemock_exec::{Argument, Kernel};

use crate::device::{self, Device};

/// The lines of each launch in a file.
pub fn launches(text: &str) -> Vec<Vec<&str>> {
    let lines =
        text.lines().filter_map(|line| line.strip_prefix("//!").or(line.strip_prefix(";!")));
    let lines: Vec<_> = lines.map(str::trim).collect();
    lines.chunk_by(|_, next| !next.starts_with("run ")).map(<[_]>::to_vec).collect()
}

fn encode(ty: &str, numbers: &str) -> Vec<u8> {
    let integer = |text: &str| match text.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16).expect("a hexadecimal number"),
        None => text.parse().expect("an integer"),
    };
    let one = |text: &str| match ty {
        "f32" => text.parse::<f32>().expect("a float").to_le_bytes().to_vec(),
        "f64" => text.parse::<f64>().expect("a float").to_le_bytes().to_vec(),
        _ => integer(text).to_le_bytes()[..size(ty)].to_vec(),
    };
    let item = |text: &str| match (text.split_once(".."), text.split_once('*')) {
        (Some((a, b)), _) => (integer(a)..integer(b)).flat_map(|n| one(&n.to_string())).collect(),
        (_, Some((value, count))) => one(value).repeat(integer(count) as usize),
        _ => one(text),
    };
    numbers.split_whitespace().flat_map(item).collect()
}

fn size(ty: &str) -> usize {
    ty[1..].parse::<usize>().expect("a type") / 8
}

/// Floats keep six digits, as a test writes them.
fn decode(ty: &str, bytes: &[u8]) -> Vec<String> {
    let one = |bytes: &[u8]| {
        let bits = bytes.iter().rev().fold(0, |high, &byte| high << 8 | u64::from(byte));
        match ty {
            "f32" => format!("{:.5e}", f32::from_bits(bits as u32)),
            "f64" => format!("{:.5e}", f64::from_bits(bits)),
            _ => bits.to_string(),
        }
    };
    bytes.chunks(size(ty)).map(one).collect()
}

/// What `body` writes to C's standard output. No other test may print.
fn capture<T>(body: impl FnOnce() -> T) -> (T, String) {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    let (mut text, mut length) = (std::ptr::null_mut(), 0);
    // SAFETY: glibc lets a program replace the stream, and closing it sets `text` and `length`.
    unsafe {
        let real = std::ptr::replace(&raw mut stdout, libc::open_memstream(&mut text, &mut length));
        let result = body();
        libc::fclose(std::ptr::replace(&raw mut stdout, real));
        let printed =
            String::from_utf8_lossy(std::slice::from_raw_parts(text.cast(), length)).into();
        libc::free(text.cast());
        (result, printed)
    }
}

/// `build` gives the kernel of a name, or says why there is none.
pub fn check(
    build: impl FnOnce(&str) -> Result<Arc<dyn Kernel>, String>,
    mut device: Device,
    lines: &[&str],
) -> Result<(), String> {
    let (mut arguments, mut buffers, mut failure, mut output) =
        (vec![], vec![], None, String::new());
    for line in &lines[1..] {
        let (kind, rest) = line.split_once(' ').expect("a directive");
        let (ty, numbers) = rest.split_once(' ').unwrap_or((rest, ""));
        match kind {
            "value" => arguments.push(Argument::Bytes(encode(ty, numbers).into())),
            "local" => arguments.push(Argument::Local { size: rest.parse().expect("a size") }),
            "buffer" => {
                let (before, after) = numbers.split_once("=>").unwrap_or((numbers, ""));
                let region = device.allocate(&encode(ty, before));
                arguments.push(device::pointer(&region));
                buffers.extend((!after.is_empty()).then(|| (region, ty, encode(ty, after))));
            }
            "fails" => failure = Some(rest),
            "prints" => output += &format!("{rest}\n"),
            _ => return Err(format!("{kind} is not a directive")),
        }
    }
    let mut words = lines[0].split(' ').skip(1);
    let name = words.next().expect("a kernel's name");
    let option = |key: &str, default: u32| -> [u32; 3] {
        let text = words.clone().find_map(|word| word.strip_prefix(key));
        let number = |d| text?.split(',').nth(d).map(|n| n.parse().expect("a number"));
        std::array::from_fn(|d| number(d).unwrap_or(default))
    };
    let mut launch = device.launch(option("groups=", 1), option("size=", 1), arguments);
    (launch.global_offset, launch.sub_group_size) =
        (option("offset=", 0).map(u64::from), option("sub=", 16)[0]);
    let (result, printed) = capture(|| {
        let kernel = build(name)?;
        device::run(&kernel, launch).map_err(|fault| fault.to_string())
    });
    match (result, failure) {
        (Err(error), Some(part)) if error.contains(part) => {}
        (Ok(()), None) => {}
        (result, _) => return Err(format!("ended with {result:?}")),
    }
    for (region, ty, expected) in buffers {
        let (got, expected) = (decode(ty, &device::contents(&region)), decode(ty, &expected));
        if got != expected {
            return Err(format!("left {}\n  not {}", got.join(" "), expected.join(" ")));
        }
    }
    if printed == output { Ok(()) } else { Err(format!("printed {printed:?}")) }
}
