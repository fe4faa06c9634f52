//! What can be told of a launch's accesses before it starts, from its arguments and its code.
//!
//! Most allocations are only read, and are wholly defined. An access to one of those needs no shadow.

use std::ops::Range;

use zemock_ir::vcode::{Site, SiteKind};
use zemock_ir::{Access, Address, Function};
use zemock_shadow::race::AccessKind;

use super::ownership::are_disjoint;
use crate::lanes::bits;
use crate::layout::Layout;
use crate::{Argument, Contents, KnownAllocation, Launch};

/// The kinds of access that an allocation may get in a launch.
#[derive(Clone, Copy, Default)]
pub struct Uses(u8);

impl Uses {
    fn add(&mut self, kind: AccessKind) {
        self.0 |= 1 << kind as u8;
    }

    /// Whether an access of this kind can be in a race there.
    #[inline(always)]
    pub fn may_race_with(self, kind: AccessKind) -> bool {
        u32::from(self.0) & kind.rivals() != 0
    }
}

#[inline(always)]
pub fn access_kind(site: SiteKind) -> Option<AccessKind> {
    Some(match site {
        SiteKind::Plain(Access::Read) => AccessKind::Read,
        SiteKind::Plain(Access::Write) => AccessKind::Write,
        SiteKind::Synchronising { writes: false, .. } => AccessKind::AtomicRead,
        SiteKind::Synchronising { writes: true, .. } => AccessKind::AtomicWrite,
        SiteKind::Other => return None,
    })
}

/// The argument that a site's addresses are derived from, and the allocation that it points into.
#[derive(Clone)]
pub struct Home {
    pub base: Address,
    pub addresses: Range<u64>,
}

pub struct Survey {
    /// By site.
    pub homes: Vec<Option<Home>>,
    /// By the start of each home, and for the sites that have none.
    uses: Vec<(u64, Uses)>,
    homeless_uses: Uses,
    /// Whether it has more than one work-item.
    pub can_race: bool,
    /// Whether the kernel uses what an atomic or volatile access has read.
    pub has_handovers: bool,
    pub trusts_variables: bool,
    /// Whether no value can be undefined, and no atomic can race or hand anything over. An access log
    /// then tells the sanitizer all that it needs, once any local memory is proven.
    pub log_suffices: bool,
}

impl Survey {
    /// None if the launch has no observer.
    pub fn new(f: &Function, layout: &Layout, launch: &Launch) -> Option<Self> {
        let (observer, tables) = (launch.observer.as_ref()?, layout.checks.as_ref()?);
        let allocation_at = |address| Some((address, observer.allocation(address)?));
        // Texels are not followed, so any of them may be written.
        for argument in launch.arguments.iter() {
            if let Argument::Image(Some(image)) = argument
                && let Some((_, KnownAllocation { contents: Contents::Tracked(all), .. })) =
                    allocation_at(image.start)
            {
                all.define_all();
            }
        }
        let arguments: Vec<_> = tables
            .arguments
            .iter()
            .map(|&input| allocation_at(Address(launch.input(input))))
            .collect();
        let mut this = Self {
            homes: Vec::with_capacity(tables.sites.len()),
            uses: Vec::new(),
            homeless_uses: Uses::default(),
            can_race: launch.work_items() > 1,
            has_handovers: false,
            trusts_variables: observer.trusts_variables(),
            log_suffices: tables.is_plain && (f.locals.is_empty() || tables.groups_are_alike),
        };
        for (site, facts) in layout.sites.iter().zip(&tables.sites) {
            let mut pointers =
                bits(facts.bases.arguments()).flat_map(|index| arguments.get(index)?.as_ref());
            let home =
                pointers.next().filter(|_| pointers.next().is_none() && !facts.bases.is_variable());
            this.homes
                .push(home.map(|(base, it)| Home { base: *base, addresses: it.addresses.clone() }));
            let Some(kind) = access_kind(site.kind) else { continue };
            this.has_handovers |= matches!(site.kind, SiteKind::Synchronising { reads: true, .. });
            this.log_suffices &= kind == AccessKind::Write
                || site.is_local
                || home.is_some_and(
                    |(_, it)| !matches!(&it.contents, Contents::Tracked(it) if !it.is_defined()),
                );
            if facts.may_race_globally && !facts.bases.is_variable() {
                let uses = this.uses_of(home.map(|(_, it)| it.addresses.start));
                uses.add(kind);
                // Atomics of too narrow a scope race with each other.
                if facts.has_narrow_scope {
                    uses.add(AccessKind::Write);
                }
            }
        }
        for (start, uses) in
            this.uses.iter_mut().filter(|_| this.can_race && this.homeless_uses.0 == 0)
        {
            let is_here =
                |home: &Option<Home>| home.as_ref().is_some_and(|it| it.addresses.start == *start);
            let sites = tables.sites.iter().zip(&this.homes).filter(|(_, home)| is_here(home));
            if uses.may_race_with(AccessKind::Read)
                && are_disjoint(f, tables, launch, sites.map(|(facts, _)| facts.scalar))
            {
                *uses = Uses::default();
            }
        }
        let may_race = |(site, own): (usize, &Site)| {
            matches!(own.kind, SiteKind::Synchronising { .. })
                && !own.is_local
                && this.may_race(layout, site)
        };
        this.log_suffices &= !this.has_handovers && !layout.sites.iter().enumerate().any(may_race);
        Some(this)
    }

    /// Whether a site's accesses can be in a race, as long as they stay in its home.
    pub fn may_race(&self, layout: &Layout, site: usize) -> bool {
        let home = self.homes[site].as_ref().map(|it| self.uses(Address(it.addresses.start)));
        let kind = access_kind(layout.sites[site].kind);
        self.can_race && kind.is_some_and(|kind| home.is_none_or(|it| it.may_race_with(kind)))
    }

    fn uses_of(&mut self, start: Option<u64>) -> &mut Uses {
        let Some(start) = start else { return &mut self.homeless_uses };
        let index = self.uses.iter().position(|it| it.0 == start).unwrap_or_else(|| {
            self.uses.push((start, Uses::default()));
            self.uses.len() - 1
        });
        &mut self.uses[index].1
    }

    /// Of the allocation at this address.
    pub fn uses(&self, start: Address) -> Uses {
        let own = self.uses.iter().find(|it| it.0 == start.0).map_or(0, |it| it.1.0);
        Uses(own | self.homeless_uses.0)
    }
}
