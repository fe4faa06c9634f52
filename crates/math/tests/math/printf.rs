//! printf against the C library's, and what OpenCL adds to it.

use std::ffi::CString;

use proptest::prelude::*;
use zemock_math::printf::{Error, Expected, Format, MAX_FIELD, Value};

use crate::{sample, seeded};

fn print(format: &str, arguments: &[Value]) -> Result<String, Error> {
    let text = Format::parse(format.as_bytes())?.render(arguments)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn int(value: i64, width: u32) -> Value<'static> {
    Value::Int { bits: value as u64, width }
}

#[test]
#[cfg(target_env = "gnu")]
fn scalars_print_as_in_c() {
    let rng = &mut seeded();
    for _ in 0..30_000 {
        let letter = char::from(b"diuoxXfFeEgGaAcs"[rng.random_range(0..16)]);
        let flags: String = "-+ #0".chars().filter(|_| rng.random_ratio(1, 4)).collect();
        let mut count = |prefix| match rng.random_range(0..40) {
            count @ ..25 => format!("{prefix}{count}"),
            _ => String::new(),
        };
        let (width, precision) = (count(""), count("."));
        let integer = "diuoxX".contains(letter);
        let length =
            if integer { ["", "hh", "h", "l", "ll", "z"][rng.random_range(0..6)] } else { "" };
        let format = format!("<%{flags}{width}{precision}{length}{letter}>%%");
        let whole = if letter == 'c' { 65 } else { rng.random::<i64>() >> rng.random_range(0..64) };
        let eighths = f64::from(rng.random_range(-999..999)) / 8.0;
        let real = [sample(rng), eighths, 0.0, f64::NEG_INFINITY, 1e-310]
            [rng.random_range(0..12usize).saturating_sub(7)];
        if real.is_nan() {
            continue;
        }

        let (mut buffer, c_format) = ([0u8; 512], CString::new(&*format).unwrap());
        let (out, size, c_format) = (buffer.as_mut_ptr().cast(), buffer.len(), c_format.as_ptr());
        // SAFETY: the argument has the class that the format asks for, and `size` bounds the output.
        let (value, len) = unsafe {
            match letter {
                's' => (
                    Value::String(b"some text"),
                    libc::snprintf(out, size, c_format, c"some text".as_ptr()),
                ),
                _ if integer || letter == 'c' => {
                    (int(whole, 64), libc::snprintf(out, size, c_format, whole))
                }
                _ => (Value::Float(real), libc::snprintf(out, size, c_format, real)),
            }
        };
        let expected = String::from_utf8_lossy(&buffer[..len as usize]);
        assert_eq!(print(&format, &[value]).as_deref(), Ok(&*expected), "{format} {value:?}");
    }
}

#[test]
fn vectors_stars_and_narrow_arguments() {
    let floats = [1.0, 2.5, -3.0, -f64::NAN].map(Value::Float);
    let bytes = [0xfa, 0x0b, 0x80].map(|byte| int(byte, 8));
    let cases: [(&str, &[Value], &str); 8] = [
        ("%2.2v4hlf", &[Value::Vector(&floats)], "1.00,2.50,-3.00,nan"),
        ("%#v3hhx|%4v3hhd", &[Value::Vector(&bytes); 2], "0xfa,0xb,0x80|  -6,  11,-128"),
        ("%v2ld", &[Value::Vector(&[int(-1, 64), int(1 << 40, 64)])], "-1,1099511627776"),
        ("%d %u %ld", &[int(0xff, 8), int(-1, 16), int(0xffff_fffe, 32)], "-1 65535 -2"),
        ("%*.*f|", &[int(-6, 32), int(1, 32), floats[1]], "2.5   |"),
        ("%.*s %.s.", &[int(-1, 32), Value::String(b"all"), Value::String(b"none")], "all ."),
        ("%p %5p", &[int(-256, 64), int(0, 64)], "0xffffffffffffff00   0x0"),
        ("é\0%d", &[floats[0]], "é"),
    ];
    for (format, arguments, expected) in cases {
        assert_eq!(print(format, arguments).as_deref(), Ok(expected));
    }
    let expected = Format::parse(b"%*d%%%.3s%v2hlg").unwrap().arguments();
    let text = Expected::String { limit: Some(3) };
    assert_eq!(expected, [Expected::Int, Expected::Int, text, Expected::Float]);
}

#[test]
fn bad_formats_and_arguments_are_named() {
    for bad in ["%", "%n", "%5", "%v5d", "%vd", "%v2s", "%ls", "%L"] {
        assert_eq!(print(&format!("a {bad}"), &[]), Err(Error::Conversion(bad.into())));
    }
    let one = int(1, 32);
    assert_eq!(print("%d %d", &[one]), Err(Error::Missing(2)));
    assert_eq!(print("%d %f", &[one, one]), Err(Error::Mismatch(2)));
    assert_eq!(print("%v4d", &[Value::Vector(&[one, one])]), Err(Error::Mismatch(1)));
    assert_eq!(print("%d", &[Value::Vector(&[one, one])]), Err(Error::Mismatch(1)));
    assert_eq!(print("%99999999999999999999999d", &[one]), Err(Error::FieldTooLarge));
    assert_eq!(print("%*d", &[int(i32::MIN.into(), 32), one]), Err(Error::FieldTooLarge));
    for letter in "aefg".chars() {
        let text = print(&format!("%#.{MAX_FIELD}{letter}"), &[Value::Float(1e-4)]);
        assert!(text.unwrap().len() > MAX_FIELD);
    }
}

#[test]
fn any_format_that_parses_asks_for_what_it_uses() {
    let (rng, alphabet) = (&mut seeded(), b"%%%%%-#0.*1234vhldsfgap\xff");
    for _ in 0..20_000 {
        let text = [(); 6].map(|()| alphabet[rng.random_range(0..alphabet.len())]);
        let Ok(format) = Format::parse(&text) else { continue };
        let supply = |expected| match expected {
            Expected::Int => int(3, 32),
            Expected::Float => Value::Float(0.1),
            Expected::String { .. } => Value::String(b"s"),
        };
        let arguments: Vec<_> = format.arguments().into_iter().map(supply).collect();
        assert!(format.render(&arguments).is_ok() || text.contains(&b'v'), "{text:?}");
    }
}
