//! Finds the memory that an access reaches, and reads and writes the shadows of its values.

use std::sync::Arc;

use zemock_ir::vcode::SiteKind;
use zemock_ir::{Access, Address, Local, Space};
use zemock_shadow::undefined::{COMPUTED, DEFINED, Origin, Place, Undefined, is_all_defined};

use super::Sanitizer;
use crate::machine::checks::{Source, Taint, Target};
use crate::machine::{Mapping, Mistake};
use crate::{Contents, Fault, Usage};

/// The allocation or variable that an access lies in.
#[derive(Clone, Copy)]
pub enum Object<'m> {
    Allocation(&'m Target),
    Variable(Space, Mapping),
}

/// Bytes of an object that one work-item reaches, or several neighbours do.
#[derive(Clone, Copy)]
pub struct Bytes<'m> {
    pub site: usize,
    /// The first of the work-items.
    pub lane: usize,
    pub object: Object<'m>,
    pub address: u64,
    pub size: u64,
}

impl<'m> Sanitizer<'_, 'm> {
    /// None unless one object holds all the bytes, and allows the access.
    #[inline(always)]
    pub fn find(&mut self, site: usize, lane: usize, address: u64, size: u64) -> Option<Bytes<'m>> {
        let holds = |target: &&Arc<Target>| target.region.host(Address(address), size).is_some();
        let object = if let Some(target) = self.batch.sites[site].target.as_ref().filter(holds) {
            // SAFETY: the launch keeps each target for as long as it lives.
            Object::Allocation(unsafe { &*Arc::as_ptr(target) })
        } else if let Some((space, mapping)) = self.machine.variable(address) {
            mapping.holds(address, size).then_some(Object::Variable(space, mapping))?
        } else {
            Object::Allocation(self.find_allocation(site, lane, address, size)?)
        };
        Some(Bytes { site, lane, object, address, size })
    }

    #[cold]
    fn find_allocation(
        &mut self,
        site: usize,
        lane: usize,
        address: u64,
        size: u64,
    ) -> Option<&'m Target> {
        let (access, observer) = (self.access_of(site), self.plan.launch.observer.as_deref()?);
        let region = self.machine.region(address, access)?;
        region.host(Address(address), size)?;
        let target = self.launch.target(region, observer);
        let own = &mut self.batch.sites[site];
        // SAFETY: as above.
        let found = unsafe { &*Arc::as_ptr(own.target.insert(target)) };
        if let Some(home) = &self.launch.survey.homes[site] {
            let is_home = home.addresses.contains(&address);
            own.has_been_home |= is_home;
            // A base may have been moved to where an array's first element would be, as OpenMP's
            // are, and lie in another allocation by chance.
            let is_sure = own.has_been_home || home.base.0 == home.addresses.start;
            if !is_home && is_sure && self.machine.is_first(site, Mistake::Stray) {
                let (work_item, address) = (self.machine.work_item(lane), Address(address));
                self.machine.report(
                    site,
                    Fault::Stray { work_item, access, address, size, base: home.base },
                );
            }
        }
        Some(found)
    }

    pub fn access_of(&self, site: usize) -> Access {
        match self.plan.layout.sites[site].kind {
            SiteKind::Plain(access) => access,
            SiteKind::Synchronising { writes: true, .. } => Access::Write,
            _ => Access::Read,
        }
    }

    #[inline(always)]
    pub fn host(&self, Bytes { lane, object, address, .. }: Bytes) -> *mut u8 {
        match object {
            Object::Allocation(target) => {
                target.region.host(Address(address), 0).unwrap_or_default()
            }
            Object::Variable(_, mapping) => self.machine.host_in(mapping, lane, address),
        }
    }

    /// Into the allocation, or else into the batch's storage from its local memory on.
    #[inline(always)]
    pub fn offset(&self, bytes: Bytes) -> u64 {
        match bytes.object {
            Object::Allocation(target) => bytes.address - target.region.start().0,
            Object::Variable(..) => {
                (self.host(bytes).addr() - self.machine.context.local.addr()) as u64
            }
        }
    }

    /// Lists an access for the observer, if it is a plain one to an allocation.
    #[inline(always)]
    pub fn record(&mut self, Bytes { site, object, address, size, .. }: Bytes) {
        if let (Object::Allocation(_), SiteKind::Plain(_), Some(recorder)) =
            (object, self.plan.layout.sites[site].kind, &mut self.machine.recorder)
        {
            recorder.record(self.plan, site, address, size);
        }
    }

    #[inline(always)]
    fn variable_shadow(&mut self, bytes: Bytes) -> &mut [u8] {
        let offset = self.offset(bytes) as usize;
        &mut self.batch.shadow[offset..][..bytes.size as usize]
    }

    #[inline(always)]
    pub fn is_defined(&mut self, bytes: Bytes) -> bool {
        let offset = self.offset(bytes);
        match bytes.object {
            Object::Allocation(Target { contents: Contents::Tracked(all), .. }) => {
                all.is_defined()
                    || !self.batch.follows_values
                    || all.is_range_defined(offset..offset + bytes.size)
            }
            Object::Allocation(_) => true,
            Object::Variable(..)
                if offset + bytes.size <= self.batch.defined_local_bytes as u64 =>
            {
                true
            }
            Object::Variable(..) => is_all_defined(self.variable_shadow(bytes)),
        }
    }

    #[inline(always)]
    pub fn define(&mut self, bytes: Bytes) {
        let offset = self.offset(bytes);
        match bytes.object {
            Object::Allocation(Target { contents: Contents::Tracked(all), .. })
                if !all.is_defined() =>
            {
                all.define(offset..offset + bytes.size);
            }
            Object::Allocation(_) => {}
            Object::Variable(..)
                if offset + bytes.size <= self.batch.defined_local_bytes as u64 => {}
            Object::Variable(..) => self.variable_shadow(bytes).fill(DEFINED),
        }
    }

    /// Gives the shadow of bytes that are read, and where their undefined bits come from, if they
    /// have any.
    pub fn read_shadow(&mut self, bytes: Bytes, shadow: &mut [u8]) -> Option<Source> {
        if self.is_defined(bytes) {
            shadow.fill(DEFINED);
            return None;
        }
        let offset = self.offset(bytes);
        let earlier = match bytes.object {
            Object::Allocation(Target { contents: Contents::Tracked(all), .. }) => {
                all.read(offset, shadow);
                let computed = shadow
                    .contains(&COMPUTED)
                    .then(|| all.first_computed(offset..offset + bytes.size));
                computed.flatten().map(|(_, origin)| {
                    let origins = &mut self.batch.origins;
                    if origins.last().is_none_or(|last| !Arc::ptr_eq(last, &origin)) {
                        origins.push(origin);
                    }
                    Source::Earlier(origins.len() - 1)
                })
            }
            Object::Allocation(_) => return None,
            Object::Variable(space, variable) => {
                shadow.copy_from_slice(self.variable_shadow(bytes));
                self.batch.has_read_undefined_local |= space == Space::Local;
                // Private variables also serve as the buffers of vectors and matrices.
                let is_second_hand = space == Space::Private || shadow.contains(&COMPUTED);
                self.batch.variable_sources.get(&variable.start).copied().filter(|_| is_second_hand)
            }
        };
        let first = shadow.iter().position(|&byte| byte != DEFINED)? as u64;
        Some(earlier.unwrap_or(Source::Read {
            site: bytes.site,
            lane: bytes.lane,
            address: bytes.address + first,
        }))
    }

    /// Gives bytes that are written a shadow, with undefined bits from `source` if it has any.
    pub fn write_shadow(&mut self, bytes: Bytes, shadow: &[u8], source: Option<Source>) {
        let Some(source) = source.filter(|_| !is_all_defined(shadow)) else {
            return self.define(bytes);
        };
        let (offset, is_computed) = (self.offset(bytes), shadow.contains(&COMPUTED));
        match bytes.object {
            Object::Allocation(target) => match &target.contents {
                Contents::Tracked(all) => {
                    all.write(
                        offset,
                        shadow,
                        is_computed.then(|| self.origin(source, bytes.lane)).as_ref(),
                    );
                }
                Contents::Output if is_computed => {
                    self.report_use(
                        bytes.site,
                        bytes.lane,
                        source,
                        Usage::Output(Address(bytes.address)),
                    );
                }
                Contents::Output | Contents::Unknown => {}
            },
            Object::Variable(space, variable) => {
                self.variable_shadow(bytes).copy_from_slice(shadow);
                if space == Space::Private || is_computed {
                    self.batch.variable_sources.insert(variable.start, source);
                }
                self.batch.defined_local_bytes =
                    self.batch.defined_local_bytes.min(offset as usize);
            }
        }
    }

    /// For a scalar.
    pub fn read_taint(&mut self, bytes: Bytes) -> Taint {
        let shadow = &mut [0; 8][..bytes.size as usize];
        let source = self.read_shadow(bytes, shadow);
        source.map_or_else(Taint::default, |source| Taint {
            undefined: Undefined::from_shadow(shadow),
            source,
        })
    }

    pub fn write_taint(&mut self, bytes: Bytes, taint: Taint) {
        self.write_shadow(
            bytes,
            &taint.undefined.to_shadow()[..bytes.size as usize],
            Some(taint.source),
        );
    }

    /// All that comes with a read of neighbouring elements by one work-item. See [`Self::read_shadow`].
    pub fn read(
        &mut self,
        [site, lane]: [usize; 2],
        address: u64,
        element: usize,
        shadow: &mut [u8],
    ) -> Option<Source> {
        if let Some(bytes) = self.find(site, lane, address, shadow.len() as u64) {
            self.record(bytes);
            // SAFETY: a read has no data.
            unsafe { self.compare_one(bytes, std::ptr::null()) };
            return self.read_shadow(bytes, shadow);
        }
        shadow.fill(DEFINED);
        let is_divisible = shadow.len() > element;
        let parts = shadow.chunks_mut(element).zip(0..).filter(|_| is_divisible);
        parts.fold(None, |source, (part, index): (_, u64)| {
            source.or(self.read(
                [site, lane],
                address.wrapping_add(index * element as u64),
                element,
                part,
            ))
        })
    }

    /// The same for a write. See [`Self::write_shadow`].
    ///
    /// # Safety
    /// `data` is null, or has as many bytes as the shadow, apart from those that are written.
    pub unsafe fn write(
        &mut self,
        [site, lane]: [usize; 2],
        address: u64,
        element: usize,
        (data, shadow, source): (*const u8, &[u8], Option<Source>),
    ) {
        // SAFETY: the caller vouches for the data.
        unsafe {
            if let Some(bytes) = self.find(site, lane, address, shadow.len() as u64) {
                self.record(bytes);
                self.compare_one(bytes, data);
                self.write_shadow(bytes, shadow, source);
            } else if shadow.len() > element {
                for (part, at) in shadow.chunks(element).zip((0..).step_by(element)) {
                    let data = if data.is_null() { data } else { data.add(at) };
                    self.write(
                        [site, lane],
                        address.wrapping_add(at as u64),
                        element,
                        (data, part, source),
                    );
                }
            }
        }
    }

    /// What a user would call the memory at an address.
    pub fn place(&self, address: u64) -> Place {
        let (Some((space, mapping)), Some((_, index))) =
            (self.machine.variable(address), Space::of(address))
        else {
            return Place::Allocation(Address(address));
        };
        let argument = match (space, self.plan.function.locals.get(index)) {
            (Space::Local, Some(&Local::Argument { index })) => Some(index as u32),
            _ => None,
        };
        Place::Variable {
            space,
            argument,
            length: mapping.size,
            offset: address.wrapping_sub(mapping.start),
        }
    }

    /// `lane` is the one that has the value now.
    pub fn origin(&self, source: Source, lane: usize) -> Arc<Origin> {
        let (lane, line, place) = match source {
            Source::Earlier(index) => return self.batch.origins[index].clone(),
            Source::Read { site, lane, address } => {
                (lane, self.plan.layout.sites[site].line, self.place(address))
            }
            Source::Register => (lane, None, Place::Register),
        };
        let (kernel, source) = (self.launch.kernel.clone(), self.plan.function.source(line));
        Arc::new(Origin { kernel, work_item: self.machine.work_item(lane), source, place })
    }

    #[cold]
    pub fn report_use(&mut self, site: usize, lane: usize, source: Source, usage: Usage) {
        if self.machine.is_first(site, Mistake::Uninitialised) {
            let (work_item, origin) = (self.machine.work_item(lane), self.origin(source, lane));
            self.machine.report(site, Fault::Uninitialised { work_item, usage, origin });
        }
    }

    /// Holds an access to the alignment that the program has promised for it.
    pub fn check_alignment(&mut self, site: usize, lane: usize, address: u64) {
        let align = self.tables.sites[site].align.bytes();
        if !address.is_multiple_of(align)
            && self.find(site, lane, address, 1).is_some()
            && self.machine.is_first(site, Mistake::Misaligned)
        {
            let (work_item, access) = (self.machine.work_item(lane), self.access_of(site));
            self.machine.report(
                site,
                Fault::Misaligned { work_item, access, place: self.place(address), align },
            );
        }
    }
}
