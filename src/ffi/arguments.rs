//! A body states in its signature what it wants of each C argument, and the type does the check.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::NonNull;

use zemock_exec::Address;

use zemock_runtime::{Error, Result};

/// What the function list knows about a parameter.
#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    /// For an array, the number of elements.
    pub length: usize,
}

impl Parameter {
    #[cold]
    pub fn is_null(self) -> Error {
        error!(NullPointer, "{} is null", self.name)
    }
}

/// For the functions of Intel's driver that refuse a null argument with this code.
pub fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| error!(InvalidArgument, "{name} is null").as_on_a_card())
}

pub trait Decode<Raw>: Sized {
    /// # Safety
    /// A pointer is null, or valid during the call for as many elements as the API promises.
    unsafe fn decode(raw: Raw, parameter: Parameter) -> Result<Self>;
}

/// A parameter that holds, or points to, the length of an array.
pub trait Length {
    /// # Safety
    /// As for [`Decode::decode`].
    unsafe fn length(self) -> usize;
}

macro_rules! lengths {
    ($($number:ty),*) => {$(
        impl Length for $number {
            unsafe fn length(self) -> usize {
                self as usize
            }
        }

        impl Length for *mut $number {
            unsafe fn length(self) -> usize {
                // SAFETY: the caller's contract.
                unsafe { self.as_ref() }.map_or(0, |&length| length as usize)
            }
        }
    )*};
}
lengths!(u32, usize);

impl<T> Decode<T> for T {
    unsafe fn decode(raw: T, _: Parameter) -> Result<T> {
        Ok(raw)
    }
}

/// For a parameter that means nothing to a mock, such as a hint.
pub struct Unchecked;

macro_rules! pointers {
    ($($mutability:tt),*) => {$(
        impl<T> Decode<*$mutability T> for Unchecked {
            unsafe fn decode(_: *$mutability T, _: Parameter) -> Result<Self> {
                Ok(Self)
            }
        }

        /// Memory that the application names by address, which only the address space may follow.
        impl<T> Decode<*$mutability T> for Address {
            unsafe fn decode(raw: *$mutability T, _: Parameter) -> Result<Self> {
                Ok(Self(raw as u64))
            }
        }

        impl<T> Decode<*$mutability T> for &T {
            unsafe fn decode(raw: *$mutability T, parameter: Parameter) -> Result<Self> {
                // SAFETY: the caller's contract.
                unsafe { raw.as_ref() }.ok_or_else(|| parameter.is_null())
            }
        }

        impl<T> Decode<*$mutability T> for &[T] {
            unsafe fn decode(raw: *$mutability T, parameter: Parameter) -> Result<Self> {
                // SAFETY: the caller's contract.
                unsafe { slice(raw, parameter.length, parameter.name) }
            }
        }
    )*};
}
pointers!(const, mut);

impl<T> Decode<*const T> for Option<&[T]> {
    unsafe fn decode(raw: *const T, parameter: Parameter) -> Result<Self> {
        // SAFETY: the caller's contract.
        (!raw.is_null()).then(|| unsafe { Decode::decode(raw, parameter) }).transpose()
    }
}

impl<T> Decode<*const T> for Option<&T> {
    unsafe fn decode(raw: *const T, _: Parameter) -> Result<Self> {
        // SAFETY: the caller's contract.
        Ok(unsafe { raw.as_ref() })
    }
}

impl Decode<*const c_char> for &CStr {
    unsafe fn decode(raw: *const c_char, parameter: Parameter) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { (!raw.is_null()).then(|| CStr::from_ptr(raw)) }.ok_or_else(|| parameter.is_null())
    }
}

/// # Safety
/// `start` is null, or points to `length` elements that outlive the result.
pub unsafe fn slice<'a, T>(start: *const T, length: usize, name: &str) -> Result<&'a [T]> {
    if length == 0 {
        return Ok(&[]);
    }
    ensure!(!start.is_null(), NullPointer, "{name} is null, but should have {length} elements");
    let fits = length.checked_mul(size_of::<T>()).is_some_and(|size| size < 1 << 47);
    ensure!(fits, InvalidSize, "{name} cannot have {length} elements");
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts(start, length) })
}

/// Somewhere to put a result.
#[derive(Clone)]
pub struct Out<T>(NonNull<T>);

impl<T: Copy> Out<T> {
    pub fn set(&self, value: T) -> Result<()> {
        // SAFETY: `decode` vouched for the pointer.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// # Safety
    /// The parameter is an array with room for all the values.
    pub unsafe fn set_all(&self, values: &[T]) {
        // SAFETY: the caller's contract.
        unsafe { self.0.as_ptr().copy_from(values.as_ptr(), values.len()) }
    }

    /// For a parameter that is an input as well.
    pub fn get(&self) -> T {
        // SAFETY: `decode` vouched for the pointer.
        unsafe { self.0.read_unaligned() }
    }
}

impl Out<*mut c_void> {
    pub fn set_address(&self, address: Address) -> Result<()> {
        self.set(address.0 as *mut c_void)
    }
}

impl<T> Decode<*mut T> for Out<T> {
    unsafe fn decode(raw: *mut T, parameter: Parameter) -> Result<Self> {
        NonNull::new(raw).map(Out).ok_or_else(|| parameter.is_null())
    }
}

impl<T> Decode<*mut T> for Option<Out<T>> {
    unsafe fn decode(raw: *mut T, _: Parameter) -> Result<Self> {
        Ok(NonNull::new(raw).map(Out))
    }
}

/// The array of a call that is made once for the count and again for the items.
pub struct OutList<T> {
    start: *mut T,
    room: usize,
}

impl<T> Decode<*mut T> for OutList<T> {
    unsafe fn decode(start: *mut T, parameter: Parameter) -> Result<Self> {
        Ok(Self { start, room: if start.is_null() { 0 } else { parameter.length } })
    }
}

impl<T: Copy> OutList<T> {
    pub fn is_null(&self) -> bool {
        self.start.is_null()
    }

    /// # Safety
    /// The array is null, or has room for so many.
    pub unsafe fn with_room(self, room: usize) -> Self {
        Self { room: if self.is_null() { 0 } else { room }, ..self }
    }

    /// Gives the count, and hands `write` each place that the caller has room for.
    pub(super) fn each<I>(
        self,
        count: Out<u32>,
        items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(NonNull<T>, I) -> Result<()>,
    ) -> Result<()> {
        let items = items.into_iter();
        let total = items.len();
        let places =
            (0..self.room).filter_map(|index| NonNull::new(self.start.wrapping_add(index)));
        for (place, item) in places.zip(items) {
            write(place, item)?;
        }
        count.set(if self.room == 0 { total } else { total.min(self.room) } as u32)
    }

    pub fn fill<I>(
        self,
        count: Out<u32>,
        items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        encode: impl Fn(I) -> Result<T>,
    ) -> Result<()> {
        self.each(count, items, |place, item| Out(place).set(encode(item)?))
    }
}
