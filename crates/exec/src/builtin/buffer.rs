//! A kernel's array argument, checked once for the whole launch.
//!
//! Application memory may be unaligned, aliased or changed by others, so no reference to it is
//! ever made: it is only copied to and from, through raw pointers.

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::SmallVec;

use super::LaunchExt;
use super::element::Element;
use crate::{Access, AccessRange, Address, Fault, Launch, Region};

/// The part of an array that a launch may touch, which can span adjacent regions.
pub(super) struct Buffer<T> {
    address: Address,
    access: Access,
    regions: SmallVec<[Region; 1]>,
    wanted: u64,
    valid: u64,
    element: PhantomData<T>,
}

/// An invalid access, with the global linear id of the work-item that makes it.
pub(super) struct InvalidAccess {
    item: u64,
    access: Access,
    address: Address,
    size: u64,
}

/// Fails on the lowest work-item's invalid access, and of these on the first.
pub(super) fn check(
    launch: &Launch,
    invalid: impl IntoIterator<Item = Option<InvalidAccess>>,
) -> Result<(), Fault> {
    match invalid.into_iter().flatten().min_by_key(|invalid_access| invalid_access.item) {
        None => Ok(()),
        Some(InvalidAccess { item, access, address, size }) => Err(Fault::Memory {
            work_item: launch.global_id(item),
            access,
            address,
            size,
            is_read_ahead: false,
        }),
    }
}

/// Tells the observer of arrays that a launch uses in full. One that is updated in place counts as
/// written only.
pub(super) fn report<'a, T: Element>(
    launch: &Launch,
    inputs: impl IntoIterator<Item = &'a Buffer<T>>,
    output: &'a Buffer<T>,
) {
    let Some(observer) = &launch.observer else { return };
    let apart = |input: &&Buffer<T>| !input.starts_with(output) || input.valid > output.valid;
    let used = inputs.into_iter().filter(apart).chain([output]).filter(|array| array.valid > 0);
    observer.accessed(&mut used.map(|array| array.range(0..array.valid)));
    observer.defined(output.range(0..output.valid).addresses);
}

impl<T: Element> Buffer<T> {
    /// Finds as many as there are of the first `wanted` elements behind a pointer argument.
    pub fn find(launch: &Launch, argument: usize, wanted: u64, access: Access) -> Self {
        let address = Address(launch.value(argument));
        let end = address.0.saturating_add(wanted.saturating_mul(T::SIZE));
        let (mut regions, mut next) = (SmallVec::new(), address.0);
        while next < end
            && let Some(region) = launch.memory.region(Address(next))
            && region.host(Address(next), 1).is_some()
            && (access == Access::Read || region.is_writable())
        {
            next = region.start().0.saturating_add(region.size()).min(end);
            regions.push(region);
        }
        let valid = (next - address.0) / T::SIZE;
        Self { address, access, regions, wanted, valid, element: PhantomData }
    }

    /// Like `find`, for a few elements that the first work-item touches.
    pub fn whole(
        launch: &Launch,
        argument: usize,
        len: u64,
        access: Access,
    ) -> Result<Self, Fault> {
        let buffer = Self::find(launch, argument, len, access);
        check(launch, [buffer.invalid_access(|element| (0, element))])?;
        Ok(buffer)
    }

    /// If an element is missing, `blame` turns the first such into a work-item and the missing
    /// element that it touches.
    pub fn invalid_access(&self, blame: impl FnOnce(u64) -> (u64, u64)) -> Option<InvalidAccess> {
        (self.valid < self.wanted).then(|| {
            let (item, element) = blame(self.valid);
            InvalidAccess {
                item,
                access: self.access,
                address: self.address_of(element),
                size: T::SIZE,
            }
        })
    }

    /// For kernels in which work-item `i` touches element `i`.
    pub fn invalid_element(&self) -> Option<InvalidAccess> {
        self.invalid_access(|element| (element, element))
    }

    pub fn range(&self, elements: Range<u64>) -> AccessRange {
        let addresses = self.address_of(elements.start).0..self.address_of(elements.end).0;
        AccessRange { addresses, only: None, access: self.access, source: None, accessors: None }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.address < other.address_of(other.valid) && other.address < self.address_of(self.valid)
    }

    pub fn starts_with(&self, other: &Self) -> bool {
        self.address == other.address
    }

    pub fn address_of(&self, element: u64) -> Address {
        Address(self.address.0.wrapping_add(element.wrapping_mul(T::SIZE)))
    }

    fn regions_from(&self, address: Address) -> &[Region] {
        let after = self.regions.partition_point(|region| region.start() <= address);
        &self.regions[after.saturating_sub(1)..]
    }

    /// Where `len` elements are on the host, if they are in one region.
    pub fn direct(&self, first: u64, len: usize) -> Option<*mut T> {
        let address = self.address_of(first);
        let region = self.regions_from(address).first()?;
        region.host(address, len as u64 * T::SIZE).map(<*mut u8>::cast)
    }

    /// Where `len` elements can be read: in place, or else as a copy in `spare`.
    pub fn source(&self, first: u64, len: usize, spare: &mut Vec<T>) -> *const T {
        self.direct(first, len).unwrap_or_else(|| {
            spare.resize(len, T::default());
            self.read(first, spare);
            spare.as_mut_ptr()
        })
    }

    /// Visits `size` bytes from element `first`, a region at a time, as host address and offsets.
    pub fn runs(&self, first: u64, size: usize, mut visit: impl FnMut(*mut u8, Range<usize>)) {
        let start = self.address_of(first);
        let mut done = 0;
        for region in self.regions_from(start) {
            let address = Address(start.0.wrapping_add(done as u64));
            let left = region.size().saturating_sub(address.0.wrapping_sub(region.start().0));
            let run = left.min((size - done) as u64);
            let Some(host) = region.host(address, run).filter(|_| run > 0) else { break };
            visit(host, done..done + run as usize);
            done += run as usize;
        }
    }

    pub fn read(&self, first: u64, values: &mut [T]) {
        let to = values.as_mut_ptr().cast::<u8>();
        self.runs(first, size_of_val(values), |host, run| {
            // SAFETY: a region holds the run, `values` has room for it, and any bytes make a `T`.
            unsafe { to.add(run.start).copy_from_nonoverlapping(host, run.len()) }
        });
    }

    pub fn write(&self, first: u64, values: &[T]) {
        debug_assert_eq!(self.access, Access::Write);
        let from = values.as_ptr().cast::<u8>();
        self.runs(first, size_of_val(values), |host, run| {
            // SAFETY: a writable region holds the run, and so does `values`.
            unsafe { host.copy_from_nonoverlapping(from.add(run.start), run.len()) }
        });
    }
}
