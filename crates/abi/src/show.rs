//! Prints the arguments of API calls, for `ZEMOCK_LOG`.
//!
//! The application's pointers may be invalid, so they are followed only through a function that can fail.

use std::ffi::{c_char, c_void};
use std::fmt::Write;

/// How many elements of an array are shown.
const MAX_ELEMENTS: usize = 8;
/// How many bytes of a string.
const MAX_TEXT: usize = 256;
/// How many pointers in a row are followed.
const MAX_DEPTH: usize = 3;

/// A C type that can be printed.
pub trait Show {
    fn show(&self, printer: &mut Printer);

    /// How a pointer to `length` of these is shown.
    fn show_at(address: usize, length: usize, printer: &mut Printer)
    where
        Self: Sized,
    {
        let mut value = std::mem::MaybeUninit::<Self>::zeroed();
        printer.follow(address, length, size_of::<Self>(), &mut |printer, bytes| {
            // SAFETY: these are as many bytes as the type has, and any are valid for a C type
            // other than `bool`, which shows itself.
            unsafe {
                value.as_mut_ptr().cast::<u8>().copy_from(bytes.as_ptr(), size_of::<Self>());
                value.assume_init_ref().show(printer);
            }
        });
    }

    /// The value, if the type is a handle.
    fn handle(&self) -> Option<usize> {
        None
    }
}

/// Collects the text of one call.
pub struct Printer {
    pub text: String,
    /// Fills the buffer from an address, unless that cannot be read.
    read: fn(usize, &mut [u8]) -> bool,
    /// Whether the call has filled in its outputs.
    has_outputs: bool,
    /// For the pointer that is shown next.
    length: usize,
    depth: usize,
}

impl Printer {
    pub fn new(read: fn(usize, &mut [u8]) -> bool, has_outputs: bool) -> Self {
        Self { text: String::new(), read, has_outputs, length: 1, depth: 0 }
    }

    /// `length` is for an array.
    pub fn argument(&mut self, value: &dyn Show, length: Option<usize>) {
        self.length = length.unwrap_or(1);
        value.show(self);
    }

    pub fn put(&mut self, text: std::fmt::Arguments) {
        // Writing to a string cannot fail.
        let _ = self.text.write_fmt(text);
    }

    pub(crate) fn record(&mut self, fields: &[(&str, &dyn Show)]) {
        self.text.push('{');
        for (index, (name, value)) in fields.iter().filter(|field| field.0 != "stype").enumerate() {
            let comma = if index > 0 { ", " } else { "" };
            self.put(format_args!("{comma}{}=", name.trim_start_matches("r#")));
            // Only the field's own record knows how many elements it leads to.
            self.argument(*value, Some(0));
        }
        self.text.push('}');
    }

    fn follow(
        &mut self,
        address: usize,
        length: usize,
        size: usize,
        show: &mut dyn FnMut(&mut Self, &[u8]),
    ) {
        let mut bytes = vec![0; size * length.min(MAX_ELEMENTS)];
        if bytes.is_empty() || self.depth == MAX_DEPTH || !(self.read)(address, &mut bytes) {
            return self.put(format_args!("{address:#x}"));
        }
        self.depth += 1;
        self.list(length, bytes.chunks(size), |printer, bytes| {
            printer.length = 0;
            show(printer, bytes)
        });
        self.depth -= 1;
    }

    fn list<T>(
        &mut self,
        length: usize,
        items: impl Iterator<Item = T>,
        mut show: impl FnMut(&mut Self, T),
    ) {
        for (index, item) in items.take(MAX_ELEMENTS).enumerate() {
            self.text += if index == 0 { "[" } else { ", " };
            show(self, item);
        }
        self.text += if length > MAX_ELEMENTS { ", ...]" } else { "]" };
    }

    fn quoted(&mut self, bytes: impl Iterator<Item = u8>) {
        let bytes: Vec<_> = bytes.take(MAX_TEXT).take_while(|&byte| byte != 0).collect();
        self.put(format_args!("{:?}", String::from_utf8_lossy(&bytes)));
    }
}

macro_rules! displayed {
    ($($type:ty),*) => {$(
        impl Show for $type {
            fn show(&self, printer: &mut Printer) {
                printer.put(format_args!("{self}"));
            }
        }
    )*};
}
displayed!(u8, u16, u32, u64, usize, i32, i64, f32, f64);

impl Show for () {
    fn show(&self, _: &mut Printer) {}
}

impl Show for bool {
    fn show(&self, printer: &mut Printer) {
        printer.put(format_args!("{self}"));
    }

    fn show_at(address: usize, length: usize, printer: &mut Printer) {
        u8::show_at(address, length, printer);
    }
}

impl Show for c_void {
    fn show(&self, _: &mut Printer) {}

    fn show_at(address: usize, _: usize, printer: &mut Printer) {
        printer.put(format_args!("{address:#x}"));
    }
}

impl Show for c_char {
    fn show(&self, printer: &mut Printer) {
        printer.put(format_args!("{self}"));
    }

    fn show_at(address: usize, _: usize, printer: &mut Printer) {
        let read = printer.read;
        let byte = |address| {
            let mut byte = [0];
            read(address, &mut byte).then_some(byte[0])
        };
        match byte(address) {
            Some(_) => printer.quoted((address..).map_while(byte)),
            None => c_void::show_at(address, 0, printer),
        }
    }
}

impl<T: Show> Show for *const T {
    fn show(&self, printer: &mut Printer) {
        T::show_at(self.addr(), printer.length, printer);
    }
}

impl<T: Show> Show for *mut T {
    fn show(&self, printer: &mut Printer) {
        match printer.has_outputs {
            true => T::show_at(self.addr(), printer.length, printer),
            false => c_void::show_at(self.addr(), 0, printer),
        }
    }
}

/// A pointer to a function.
impl<F> Show for Option<F> {
    fn show(&self, printer: &mut Printer) {
        printer.text += if self.is_some() { "function" } else { "0x0" };
    }
}

impl<T: Show + 'static, const N: usize> Show for [T; N] {
    fn show(&self, printer: &mut Printer) {
        match (self as &dyn std::any::Any).downcast_ref::<[c_char; N]>() {
            Some(text) => printer.quoted(text.iter().map(|byte| byte.cast_unsigned())),
            None => printer.list(N, self.iter(), |printer, item| item.show(printer)),
        }
    }
}

macro_rules! opaque {
    ($($type:ident),*) => {$(
        impl Show for crate::$type {
            fn show(&self, printer: &mut Printer) {
                printer.text += "{...}";
            }
        }
    )*};
}
opaque!(zemock_counters_t, zemock_launch_t);
