//! Structures with a `pNext` chain. Links that we do not know are skipped.

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr::NonNull;

use zemock_abi::*;

use super::arguments::{Decode, Out, OutList, Parameter};
use zemock_runtime::Result;

/// Ends a chain that loops. The longest real ones have a link for each argument that is updated.
const MAX_LINKS: usize = 1 << 20;

/// The links after a structure, or those of a bare `pNext` parameter.
#[derive(Clone, Copy)]
pub struct Chain(Option<NonNull<ze_base_properties_t>>);

impl Chain {
    /// # Safety
    /// `head` starts with `stype` and `pNext`, as does each structure that follows from it.
    unsafe fn after<T>(head: NonNull<T>) -> Self {
        // SAFETY: the caller's contract.
        Self(NonNull::new(unsafe { head.cast::<ze_base_properties_t>().read() }.pNext.cast()))
    }

    /// Each link by itself, for a chain whose links may repeat a type.
    pub fn links(self) -> impl Iterator<Item = Link> {
        // SAFETY: a chain is only made from what the application vouches for.
        std::iter::successors(self.0, |&link| unsafe { Self::after(link) }.0)
            .take(MAX_LINKS)
            .map(Link)
    }

    fn link<T: Tagged>(self) -> Option<NonNull<T>> {
        self.links().find_map(Link::typed)
    }

    pub fn find<T: Tagged>(self) -> Option<T> {
        self.links().find_map(Link::get)
    }
}

#[derive(Clone, Copy)]
pub struct Link(NonNull<ze_base_properties_t>);

impl Link {
    fn typed<T: Tagged>(self) -> Option<NonNull<T>> {
        // SAFETY: every link starts with its tag.
        (unsafe { self.0.read() }.stype.0 == T::STYPE).then(|| self.0.cast())
    }

    pub fn get<T: Tagged>(self) -> Option<T> {
        // SAFETY: the tag says what type the link has.
        self.typed().map(|link| unsafe { link.read() })
    }
}

impl Decode<*mut c_void> for Chain {
    unsafe fn decode(raw: *mut c_void, _: Parameter) -> Result<Self> {
        Ok(Self(NonNull::new(raw.cast())))
    }
}

impl Decode<*const c_void> for Chain {
    unsafe fn decode(raw: *const c_void, _: Parameter) -> Result<Self> {
        Ok(Self(NonNull::new(raw.cast_mut().cast())))
    }
}

/// A descriptor. Like Intel's driver, we do not look at its own `stype`.
pub struct Desc<T> {
    value: T,
    pub chain: Chain,
}

impl<T> Deref for Desc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Tagged> Decode<*const T> for Desc<T> {
    unsafe fn decode(raw: *const T, parameter: Parameter) -> Result<Self> {
        let head = NonNull::new(raw.cast_mut()).ok_or_else(|| parameter.is_null())?;
        // SAFETY: the caller's contract.
        Ok(unsafe { Self { value: head.read(), chain: Chain::after(head) } })
    }
}

impl<T: Tagged> Decode<*mut T> for Desc<T> {
    unsafe fn decode(raw: *mut T, parameter: Parameter) -> Result<Self> {
        // SAFETY: the caller's contract.
        unsafe { Self::decode(raw.cast_const(), parameter) }
    }
}

/// A structure to fill in. Its `stype` and `pNext` stay as the caller set them.
pub struct Properties<T>(NonNull<T>);

impl<T: Tagged> Decode<*mut T> for Properties<T> {
    unsafe fn decode(raw: *mut T, parameter: Parameter) -> Result<Self> {
        NonNull::new(raw).map(Self).ok_or_else(|| parameter.is_null())
    }
}

impl<T: Tagged> Properties<T> {
    pub fn stype(&self) -> ze_structure_type_t {
        // SAFETY: `decode` vouched for the pointer, and the tag comes first.
        unsafe { self.0.cast().read() }
    }

    pub fn set(&self, value: T) -> Result<()> {
        let header = size_of::<ze_base_properties_t>();
        // SAFETY: both are whole values of `T`, which starts with the header.
        unsafe {
            let body = (&raw const value).cast::<u8>().add(header);
            body.copy_to_nonoverlapping(
                self.0.as_ptr().cast::<u8>().add(header),
                size_of::<T>() - header,
            );
        }
        Ok(())
    }

    /// The structure as the caller gave it, for those that hold inputs too.
    pub fn get(&self) -> T {
        // SAFETY: `decode` vouched for the pointer.
        unsafe { self.0.read() }
    }

    /// Changes the chained structure of type `E`, if the caller asked for one.
    pub fn extend<E: Tagged, R>(&self, change: impl FnOnce(&mut E) -> R) -> Option<R> {
        // hwloc leaves both `stype` and `pNext` uninitialised, so only a right tag is trusted.
        let stype = self.stype();
        let is_second_tag = T::STYPE == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES.0
            && stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
        if stype.0 != T::STYPE && !is_second_tag {
            return None;
        }
        // SAFETY: the application vouches for the chain of a structure that it has tagged, and
        // the link's tag says what type it has.
        unsafe { Chain::after(self.0).link().map(|mut link| change(link.as_mut())) }
    }
}

impl<T: Tagged> OutList<T> {
    pub fn fill_properties<I>(
        self,
        count: Out<u32>,
        items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        write: impl Fn(Properties<T>, I) -> Result<()>,
    ) -> Result<()> {
        self.each(count, items, |place, item| write(Properties(place), item))
    }
}
