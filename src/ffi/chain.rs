//! Structures with a `pNext` chain. Links that we do not know are skipped, except where a body follows
//! Intel's driver in refusing them.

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

    /// Changes the link of type `T`, if there is one.
    pub fn change<T: Tagged, R>(self, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.links().find(|link| link.stype().0 == T::STYPE)?.change(change)
    }

    pub fn find<T: Tagged>(self) -> Option<T> {
        self.links().find_map(Link::get)
    }

    /// Many calls of Intel's driver look at no other.
    pub fn first(self) -> Option<Link> {
        self.0.map(Link)
    }
}

#[derive(Clone, Copy)]
pub struct Link(NonNull<ze_base_properties_t>);

impl Link {
    pub fn stype(self) -> ze_structure_type_t {
        // SAFETY: every link starts with its tag.
        unsafe { self.0.read() }.stype
    }

    fn typed<T: Tagged>(self) -> Option<NonNull<T>> {
        (self.stype().0 == T::STYPE).then(|| self.0.cast())
    }

    /// Changes the link, if it has this type.
    pub fn change<T: Tagged, R>(self, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        // SAFETY: the tag says what type the link has, and the application has lent it to us.
        self.typed().map(|mut link| change(unsafe { link.as_mut() }))
    }

    pub fn get<T: Tagged>(self) -> Option<T> {
        // SAFETY: the tag says what type the link has.
        self.typed().map(|link| unsafe { link.read() })
    }
}

impl std::fmt::Display for Link {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.stype().name() {
            Some(name) => write!(out, "a link of type {name}"),
            None => write!(out, "a link of type {:#x}", self.stype().0),
        }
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

impl<T: Tagged> Decode<*const T> for Option<Desc<T>> {
    unsafe fn decode(raw: *const T, parameter: Parameter) -> Result<Self> {
        // SAFETY: the caller's contract.
        (!raw.is_null()).then(|| unsafe { Desc::decode(raw, parameter) }).transpose()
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

    /// The links that the caller asks for. Most calls of Intel's driver follow them whatever the tag.
    pub fn chain(&self) -> Chain {
        // SAFETY: `decode` vouched for the pointer, and the application for the chain.
        unsafe { Chain::after(self.0) }
    }

    /// The same, for the few calls that trust only a structure with the right tag. hwloc leaves both
    /// `stype` and `pNext` uninitialised in those.
    pub fn chain_if_tagged(&self) -> Chain {
        let stype = self.stype();
        let is_second_tag = T::STYPE == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES.0
            && stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
        if stype.0 == T::STYPE || is_second_tag { self.chain() } else { Chain(None) }
    }

    /// Changes the chained structure of type `E`, if the caller has tagged this one and asked for it.
    pub fn extend<E: Tagged, R>(&self, change: impl FnOnce(&mut E) -> R) -> Option<R> {
        self.chain_if_tagged().change(change)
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
