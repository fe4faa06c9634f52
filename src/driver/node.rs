//! The node as this process sees it. It is built by the first init call and never torn down:
//! applications call us from their destructors.

use std::collections::BTreeMap;
use std::env::var_os;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::sync::OnceCell;
use zemock_engine::builtin;
use zemock_node::{Member, Variable};
use zemock_topology::{
    DEFAULT_PRESET, Description, DeviceId, Environment, Family, FaultRule, Topology, Uuid, View,
};

use super::fault::Faults;
use super::membership::{self, Run};
use super::schedule::{CALLERS, Stream};
use super::{Card, Device, Driver, Identity, check, memory, process};
use crate::error::Result;
use crate::observe::Settings;
use crate::role::Role;

static NODE: OnceCell<Result<Node>> = OnceCell::new();

/// The kinds of driver that an init call asks for.
#[derive(Clone, Copy)]
pub struct Kinds {
    pub gpu: bool,
    pub npu: bool,
}

pub struct Node {
    pub topology: &'static Topology,
    pub member: Member,
    pub faults: Faults,
    /// The command sees to the end of a run that it has started.
    #[cfg(feature = "hardware")]
    run: Option<Run>,
    settings: &'static Settings,
    sysman: Sysman,
    view: &'static View,
    drivers: &'static [Driver],
    devices: Vec<Device>,
    pub(super) cards: &'static [Card],
}

/// The driver that `zesInit` starts. It sees every GPU, whatever the mask.
#[derive(Default)]
pub struct Sysman {
    pub(super) identity: Identity,
    is_started: AtomicBool,
    /// Core handles serve as sysman handles, since `zeInit` saw `ZES_ENABLE_SYSMAN=1`.
    is_legacy: OnceCell<bool>,
}

impl Node {
    /// The environment is read here and not at load, because clients set it just before.
    pub fn start() -> Result<&'static Self> {
        NODE.get_or_init(Self::build).as_ref().map_err(Clone::clone)
    }

    pub fn get() -> Result<&'static Self> {
        // Loaders and libraries ask for drivers to learn whether anyone has called init yet.
        let too_early = || error!(Uninitialized, "no init call has been made").quietly();
        let node = NODE.get().ok_or_else(too_early)?;
        node.as_ref().map_err(|reason| reason.clone().quietly())
    }

    #[inline]
    pub fn started() -> Option<&'static Self> {
        NODE.get()?.as_ref().ok()
    }

    /// Whether calls need more than their bodies.
    #[inline]
    pub fn is_watched() -> bool {
        Self::started().is_none_or(|node| node.faults.are_armed() || node.settings.watches_calls())
    }

    fn build() -> Result<Self> {
        process::watch_for_forks();
        let role = Role::find();
        let run = Run::find().filter(|_| role != Role::Behind);
        ensure!(
            role != Role::Mock || !run.is_some_and(Run::wants_hardware),
            Uninitialized,
            "this run is for real hardware, but the process has lost ZEMOCK_HARDWARE"
        );
        run.filter(|_| role == Role::Mock).into_iter().for_each(Run::arrive);
        ensure!(
            role != Role::Forwarder || cfg!(feature = "hardware"),
            Uninitialized,
            "ZEMOCK_HARDWARE is set, but this library was built without the cargo feature `hardware`"
        );
        let refused = |why| error!(Uninitialized, "{why}");
        let source = Variable::TOPOLOGY.get();
        let description = match role {
            Role::Forwarder => Description::of_hardware(),
            _ => Description::read(&source.unwrap_or(DEFAULT_PRESET.into())).map_err(refused)?,
        };
        let mut topology = leak(description.parse(builtin::names()).map_err(refused)?);
        let rules = Variable::FAULT.text().filter(|_| role != Role::Behind).unwrap_or_default();
        let rules = FaultRule::parse_all(&rules, topology).map_err(refused)?;

        let name = membership::name()?.filter(|_| role != Role::Forwarder);
        let member = membership::join(run, name.as_ref(), &description, topology)?;
        let journal = run.map_or(member.live().journal(), |run| run.journal);
        let faults = Faults::new(member.live(), journal);
        faults.arm_at_start(topology.faults.iter().cloned().chain(rules))?;
        let settings = Settings::start(role, member, journal, run.map(|run| run.descriptor))?;
        if settings.checks {
            check::start();
        }
        if run.is_none() {
            settings.write_report();
        }
        if name.is_some() {
            let (mut own, serial) = (topology.clone(), zemock_node::host_serial());
            own.cards.iter_mut().for_each(|card| card.serial = serial);
            topology = leak(own);
        }

        let view = leak(View::new(topology, &Environment::from(|name| var_os(name))));
        let cards = (0..topology.cards.len()).map(|index| Card::new(topology, index, member));
        let cards = &*cards.collect::<Vec<_>>().leak();
        let drivers = view.drivers.iter().map(|visible| Driver::new(topology, visible));
        let drivers = &*drivers.collect::<Vec<_>>().leak();
        let devices = view.devices.iter().filter_map(|seen| {
            let card = &cards[seen.card];
            let driver =
                drivers.iter().find(|driver| driver.visible.driver == card.facts.driver)?;
            Some(Device::new(seen, view.properties(topology, seen.id), card, driver))
        });
        Ok(Self {
            topology,
            member,
            faults,
            #[cfg(feature = "hardware")]
            run,
            settings,
            sysman: Sysman::default(),
            view,
            drivers,
            devices: devices.collect(),
            cards,
        })
    }

    /// Called as the process ends. `handles` counts those that are left.
    pub fn take_leave(&self, handles: impl FnOnce() -> BTreeMap<&'static str, usize>) {
        if self.settings.checks {
            check::leaks(handles());
        }
        self.conclude();
        memory::hide_untouched();
    }

    #[cfg(feature = "hardware")]
    pub fn arrive(&self) {
        self.run.into_iter().for_each(Run::arrive);
    }

    pub(super) fn conclude(&self) {
        self.settings.conclude();
    }

    pub(super) fn streams(&self) -> impl Iterator<Item = Arc<Stream>> {
        self.cards.iter().flat_map(Card::streams)
    }

    /// Has a thread pass on what other processes do to the node, for work that is waiting.
    pub(super) fn follow_changes(&'static self) -> Result<()> {
        static STARTED: OnceCell<()> = OnceCell::new();
        let follow = move || loop {
            let seen = self.member.live().changes();
            self.cards.iter().for_each(Card::review);
            self.member.live().await_change(seen, None);
        };
        STARTED.get_or_try_init(|| CALLERS.vacancy().map(|it| it.fill(Box::new(follow)))).copied()
    }

    /// Starts the drivers of these kinds, and returns them.
    pub fn init(&self, kinds: Kinds) -> Result<Vec<&'static Driver>> {
        self.sysman
            .is_legacy
            .get_or_init(|| var_os("ZES_ENABLE_SYSMAN").is_some_and(|on| on == "1"));
        let is_wanted = |is_npu| if is_npu { kinds.npu } else { kinds.gpu };
        let drivers: Vec<_> =
            self.drivers.iter().filter(|driver| is_wanted(driver.facts.is_npu)).collect();
        if drivers.is_empty() {
            let is_hidden = self.topology.drivers.iter().any(|driver| is_wanted(driver.is_npu));
            return Err(match self.view.notes.last() {
                Some(reason) if is_hidden => error!(Uninitialized, "{reason}"),
                _ => error!(Uninitialized, "the topology has no device of the kind asked for")
                    .quietly(),
            });
        }
        drivers.iter().for_each(|driver| driver.is_started.store(true, Relaxed));
        Ok(drivers)
    }

    pub fn started_drivers(&self) -> Result<Vec<&'static Driver>> {
        let drivers: Vec<_> =
            self.drivers.iter().filter(|driver| driver.is_started.load(Relaxed)).collect();
        if drivers.is_empty() {
            return Err(error!(Uninitialized, "no init call has succeeded").quietly());
        }
        Ok(drivers)
    }

    pub fn devices(&'static self, ids: &[DeviceId]) -> Vec<&'static Device> {
        ids.iter().map(|id| &self.devices[id.0]).collect()
    }

    pub fn init_sysman(&self) -> Result<()> {
        let first = self.gpus().first().copied();
        let first =
            first.ok_or_else(|| error!(Uninitialized, "the topology has no GPU").quietly())?;
        let comes_second =
            self.sysman.is_legacy.get() == Some(&true) && !self.sysman.is_started.load(Relaxed);
        ensure!(
            !comes_second || first.facts.family.mixes_sysman_modes(),
            Uninitialized,
            "on this card, Intel's driver refuses zesInit once zeInit has seen ZES_ENABLE_SYSMAN=1"
        );
        self.sysman.is_started.store(true, Relaxed);
        Ok(())
    }

    pub fn sysman(&self) -> Result<&Sysman> {
        ensure!(self.sysman.is_started.load(Relaxed), Uninitialized, "zesInit has not been called");
        Ok(&self.sysman)
    }

    /// The card with this UUID, and the tile if it is a tile's.
    pub fn card_by_uuid(&self, uuid: Uuid) -> Option<(&'static Card, Option<u32>)> {
        self.gpus().into_iter().find_map(|card| {
            let tile = card.sub_devices().find(|&tile| card.facts.tile_uuid(tile) == uuid);
            (tile.is_some() || card.facts.uuid() == uuid).then_some((card, tile))
        })
    }

    /// The card that a core handle stands for in a sysman call. A tile answers for its whole card.
    pub fn card_for_sysman(&self, device: &Device) -> Result<&'static Card> {
        ensure!(
            self.sysman.is_legacy.get() == Some(&true),
            Uninitialized,
            "a core device handle works as a sysman handle only with ZES_ENABLE_SYSMAN=1; \
             after zesInit, use zesDeviceGet or zesDriverGetDeviceByUuidExp"
        );
        Ok(device.card)
    }

    pub fn gpus(&self) -> Vec<&'static Card> {
        self.cards.iter().filter(|card| card.facts.family != Family::Npu).collect()
    }
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
