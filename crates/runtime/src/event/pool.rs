//! Pools of events. A pool holds the state of its events, so two at one index are one event.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use zemock_abi::*;

use super::LIST_KINDS;
use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::handle_cell::{HandleCell, has_handle_cell};
use crate::memory::{Block, Content, IpcHandle, Opened, PAGE};
use crate::scheduler::{Signal, SignalState};

const EVENT_SIZE: u64 = size_of::<SignalState>() as u64;
const TIMESTAMPS: u32 =
    ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP;

pub struct EventPool {
    handle: HandleCell,
    pub context: Arc<Context>,
    flags: ze_event_pool_flags_t,
    pub(super) count: u32,
    pub(super) device: Arc<Device>,
    /// Zero unless its events are counter-based.
    pub(super) counter_flags: ze_event_counter_based_flags_t,
    /// The state of its events, if other processes may see it.
    shared: Option<Arc<Block>>,
    /// It was opened from an IPC handle.
    is_imported: bool,
    /// By index. Each lasts as long as an event or a command refers to it.
    latches: Mutex<BTreeMap<u32, Weak<Signal>>>,
}

has_handle_cell!(EventPool);

impl EventPool {
    pub fn new(
        context: Arc<Context>,
        device: Option<&Arc<Device>>,
        desc: &ze_event_pool_desc_t,
        counter: Option<ze_event_pool_counter_based_exp_flags_t>,
    ) -> Result<Arc<Self>> {
        let ze_event_pool_desc_t { flags, count, .. } = *desc;
        let is_shared = flags & ZE_EVENT_POOL_FLAG_IPC != 0;
        // The two kinds of list have the same bits in both sets of flags.
        let counter_flags = match counter {
            None => 0,
            Some(0) => ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE,
            Some(given) => given,
        };
        card_rule!(
            !is_shared || counter.is_none(),
            UnsupportedFeature,
            "a pool of counter-based events cannot be shared"
        );
        card_rule!(
            counter.is_none() || counter_flags & LIST_KINDS != 0,
            InvalidArgument,
            "the counter-based flags {counter_flags:#x} name no kind of list"
        );
        // Intel's driver crashes here, and its validation layer gives this code.
        ensure!(count > 0, InvalidSize, "the pool's count is 0");
        // Waiters sleep on a futex in this file, so it cannot move when it is exported.
        let block = is_shared
            .then(|| Block::in_own_file(u64::from(count) * EVENT_SIZE, PAGE).map(Arc::new));
        let shared = block.transpose().map_err(|why| error!(OutOfHostMemory, "{why}"))?;
        Ok(Arc::new(Self {
            handle: HandleCell::new(),
            device: device.unwrap_or(context.first_device()).clone(),
            context,
            flags,
            count,
            counter_flags,
            shared,
            is_imported: false,
            latches: Mutex::default(),
        }))
    }

    pub fn open(context: Arc<Context>, handle: IpcHandle) -> Result<Arc<Self>> {
        let Opened { block, size, content } = Opened::new(handle, PAGE)?;
        let Some(Content::EventPool { flags }) = content else {
            return Err(error!(InvalidArgument, "the IPC handle is not an event pool's"));
        };
        Ok(Arc::new(Self {
            handle: HandleCell::new(),
            device: context.first_device().clone(),
            context,
            // A card's handle carries no others.
            flags: flags & TIMESTAMPS,
            count: (size / EVENT_SIZE) as u32,
            counter_flags: 0,
            shared: Some(Arc::new(block)),
            is_imported: true,
            latches: Mutex::default(),
        }))
    }

    pub fn export(&self) -> Result<IpcHandle> {
        let block = self.shared.as_ref().filter(|_| !self.is_imported).ok_or_else(|| {
            error!(UnsupportedFeature, "the pool was not created with the IPC flag").as_on_a_card()
        })?;
        let (size, content) =
            (u64::from(self.count) * EVENT_SIZE, Content::EventPool { flags: self.flags });
        self.context.memory().export_block(block, (0, size), 0, content)
    }

    /// As Intel's driver reports them: one kind of timestamp hides the other.
    pub fn flags(&self) -> ze_event_pool_flags_t {
        match self.flags & ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP {
            0 => self.flags,
            _ => self.flags & !ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP,
        }
    }

    pub(super) fn keeps_time(&self) -> bool {
        self.flags & TIMESTAMPS != 0
    }

    /// The latch for a new event, which resets it.
    pub(super) fn latch(&self, index: u32) -> Arc<Signal> {
        let mut latches = self.latches.lock();
        let place = latches.entry(index).or_default();
        let signal = place.upgrade().unwrap_or_else(|| match &self.shared {
            Some(block) => Signal::shared_latch(block.clone(), index as usize, self.keeps_time()),
            None => Signal::latch(self.keeps_time()),
        });
        *place = Arc::downgrade(&signal);
        // An importer's event must see what the exporter has signalled already.
        if !self.is_imported {
            signal.reset();
        }
        signal
    }
}
