//! From the addresses of a surface to the host's memory.

use zemock_exec::{Access as Direction, Address, Argument, Region};
use zemock_xe::isa::message::Surface;
use zemock_xe::zebin::Buffer;

use super::Access;
use crate::mapping::{Mapping, Owner};
use crate::plan::{buffer_address, is_near};

/// How many regions a task keeps before it starts again.
const MAX_REGIONS: usize = 64;

/// The allocations that a task has reached, which it keeps mapped.
pub struct Regions {
    all: Vec<Region>,
    /// By site: the index of the one that it last reached.
    latest: Vec<u32>,
}

impl Regions {
    pub fn new(sites: usize) -> Self {
        Self { all: Vec::new(), latest: vec![0; sites] }
    }

    pub fn get(&self, index: u32) -> &Region {
        &self.all[index as usize]
    }
}

impl Access<'_> {
    /// The mapping in which an address of a surface may lie, if that allows the access.
    #[inline(always)]
    pub(super) fn mapping(
        &mut self,
        surface: Surface,
        address: u64,
        direction: Direction,
    ) -> Option<Mapping> {
        match surface {
            Surface::Flat if zemock_ir::address::may_be_allocated(address) => {
                self.allocation(0, address, direction)
            }
            Surface::Flat if is_near(Buffer::Private, address) => Some(Mapping::of(
                &mut self.own.private,
                buffer_address(Buffer::Private),
                Owner::Driver,
            )),
            Surface::Flat => {
                let buffer =
                    self.plan.buffers.iter().find(|it| it.host(Address(address), 1).is_some())?;
                allowing(buffer, direction)
                    .and_then(|it| Mapping::of_region(it, it.start().0, Owner::Driver))
            }
            Surface::Indirect => Mapping::of_region(
                allowing(self.plan.buffers.first()?, direction)?,
                0,
                Owner::Driver,
            ),
            Surface::Local => Some(Mapping::of(self.local, 0, Owner::Group)),
            Surface::Scratch(slot) => {
                Some(Mapping::of(self.own.scratch.get_mut(usize::from(slot))?, 0, Owner::Driver))
            }
            Surface::Bound(index) => {
                let base = self.bound_pointer(index)?;
                self.allocation(base, base, direction)
            }
        }
    }

    /// The argument that an index of the binding table stands for.
    pub(super) fn bound_pointer(&self, index: u8) -> Option<u64> {
        let &(_, argument) = self.plan.kernel.interface.bindings.iter().find(|it| it.0 == index)?;
        let Argument::Bytes(bytes) = self.plan.launch.arguments.get(argument)? else { return None };
        Some(u64::from_le_bytes(*bytes.first_chunk()?))
    }

    /// The allocation that holds a pointer, with addresses that count from `base`.
    #[inline(always)]
    fn allocation(&mut self, base: u64, pointer: u64, direction: Direction) -> Option<Mapping> {
        let mut index = self.port.regions.latest[self.send.site];
        if self
            .port
            .regions
            .all
            .get(index as usize)
            .is_none_or(|it| it.host(Address(pointer), 1).is_none())
        {
            index = self.find_region(Address(pointer))?;
        }
        let region = allowing(self.port.regions.get(index), direction)?;
        Mapping::of_region(
            region,
            region.start().0.wrapping_sub(base),
            Owner::Application { region: index, base },
        )
    }

    #[inline(never)]
    fn find_region(&mut self, pointer: Address) -> Option<u32> {
        let Regions { all, latest } = &mut self.port.regions;
        let index = match all.iter().position(|region| region.host(pointer, 1).is_some()) {
            Some(index) => index,
            None => {
                let region = self.plan.launch.memory.region(pointer)?;
                if all.len() == MAX_REGIONS {
                    all.clear();
                    self.port.transfers.fill_with(|| crate::transfer::Transfer::NONE);
                }
                all.push(region);
                all.len() - 1
            }
        };
        latest[self.send.site] = index as u32;
        Some(index as u32)
    }
}

#[inline(always)]
fn allowing(region: &Region, direction: Direction) -> Option<&Region> {
    (direction == Direction::Read || region.is_writable()).then_some(region)
}
