//! Events and their pools. An event is either a latch, which is signalled and reset, or
//! counter-based, and then stands for the last command that was to signal it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use zemock_abi::*;

use crate::clock::{HostTime, Interval};
use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::handle_cell::{HandleCell, has_handle_cell};
use crate::memory::{Block, Content, IpcHandle, Opened, PAGE};
use crate::observer::Release;
use crate::scheduler::{Signal, SignalState, Timeout};

pub struct EventPool {
    handle: HandleCell,
    pub context: Arc<Context>,
    pub flags: ze_event_pool_flags_t,
    count: u32,
    device: Arc<Device>,
    /// Zero unless its events are counter-based.
    counter_flags: ze_event_counter_based_flags_t,
    /// The state of its events, if other processes may see it.
    shared: Option<Arc<Block>>,
    /// It was opened from an IPC handle.
    is_imported: bool,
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
        // Intel's driver crashes here, and its validation layer gives this code.
        ensure!(count > 0, InvalidSize, "the pool's count is 0");
        let device = device.unwrap_or(context.first_device()).clone();
        // The two kinds of list have the same bits in both sets of flags.
        let counter_flags = counter.map_or(0, with_a_list_kind);
        let is_shared = flags & ZE_EVENT_POOL_FLAG_IPC != 0;
        ensure!(
            !is_shared || counter.is_none(),
            UnsupportedFeature,
            "a pool of counter-based events cannot be shared"
        );
        // Waiters sleep on a futex in this file, so it cannot move when it is exported.
        let block = is_shared
            .then(|| Block::in_own_file(u64::from(count) * EVENT_SIZE, PAGE).map(Arc::new));
        let shared = block.transpose().map_err(|why| error!(OutOfHostMemory, "{why}"))?;
        Ok(Arc::new(Self {
            handle: HandleCell::new(),
            context,
            flags,
            count,
            device,
            counter_flags,
            shared,
            is_imported: false,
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
            flags,
            count: (size / EVENT_SIZE) as u32,
            counter_flags: 0,
            shared: Some(Arc::new(block)),
            is_imported: true,
        }))
    }

    pub fn export(&self) -> Result<IpcHandle> {
        let block = self.shared.as_ref().ok_or_else(|| {
            error!(UnsupportedFeature, "the pool was created without the IPC flag")
        })?;
        let size = u64::from(self.count) * EVENT_SIZE;
        self.context.memory().export_block(
            block,
            (0, size),
            Content::EventPool { flags: self.flags },
        )
    }
}

const EVENT_SIZE: u64 = size_of::<SignalState>() as u64;
const LIST_KINDS: u32 =
    ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE;

fn with_a_list_kind(flags: u32) -> u32 {
    if flags & LIST_KINDS == 0 { flags | ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE } else { flags }
}

#[derive(Clone, Copy)]
pub struct Scopes {
    pub signal: ze_event_scope_flags_t,
    pub wait: ze_event_scope_flags_t,
}

pub struct Event {
    pub pool: Option<Arc<EventPool>>,
    pub scopes: Scopes,
    /// Zero unless it is counter-based.
    pub counter_flags: ze_event_counter_based_flags_t,
    /// That of the last list that was to signal it, and before that of its pool.
    device: Mutex<Arc<Device>>,
    context: Arc<Context>,
    state: State,
}

enum State {
    Latch(Arc<Signal>),
    /// Stands for the last command that was to signal it, and is never reset.
    Counter(Mutex<Arc<Signal>>),
}

impl Event {
    pub fn in_pool(pool: Arc<EventPool>, index: u32, scopes: Scopes) -> Result<Self> {
        ensure!(
            index < pool.count,
            InvalidArgument,
            "index {index} is outside a pool of {} events",
            pool.count
        );
        let timed = pool.flags
            & (ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP | ZE_EVENT_POOL_FLAG_KERNEL_MAPPED_TIMESTAMP);
        let mut event =
            Self::new(pool.context.clone(), &pool.device, scopes, pool.counter_flags, timed != 0);
        if let Some(block) = &pool.shared {
            let signal = Signal::shared_latch(block.clone(), index as usize, timed != 0);
            // An importer's event must see what the exporter has signalled already.
            if !pool.is_imported {
                signal.reset();
            }
            event.state = State::Latch(signal);
        }
        Ok(Self { pool: Some(pool), ..event })
    }

    pub fn counter_based(
        context: Arc<Context>,
        device: &Arc<Device>,
        flags: ze_event_counter_based_flags_t,
        scopes: Scopes,
    ) -> Self {
        let timed = flags
            & (ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP
                | ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP);
        Self::new(context, device, scopes, with_a_list_kind(flags), timed != 0)
    }

    fn new(
        context: Arc<Context>,
        device: &Arc<Device>,
        scopes: Scopes,
        counter_flags: u32,
        timed: bool,
    ) -> Self {
        let state = if counter_flags == 0 {
            State::Latch(Signal::latch(timed))
        } else {
            State::Counter(Mutex::new(Signal::complete(timed)))
        };
        Self { pool: None, scopes, counter_flags, device: device.clone().into(), context, state }
    }

    pub fn device(&self) -> Arc<Device> {
        self.device.lock().clone()
    }

    /// What a wait that is appended now waits for.
    pub(crate) fn signal(&self) -> Arc<Signal> {
        match &self.state {
            State::Latch(signal) => signal.clone(),
            State::Counter(last) => last.lock().clone(),
        }
    }

    /// What a command that is appended now is to raise.
    pub(crate) fn signal_for(
        &self,
        device: &Arc<Device>,
        is_in_order: bool,
        is_immediate: bool,
    ) -> Result<Arc<Signal>> {
        let mut own = self.device.lock();
        if !Arc::ptr_eq(&own, device) {
            *own = device.clone();
        }
        drop(own);
        let State::Counter(last) = &self.state else { return Ok(self.signal()) };
        // Both rules are those of Intel's `handleCounterBasedEventOperations`.
        ensure!(
            is_in_order,
            InvalidArgument,
            "only an in-order list can signal a counter-based event"
        );
        let (flag, name) = match is_immediate {
            true => (ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE, "IMMEDIATE"),
            false => (ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE, "NON_IMMEDIATE"),
        };
        ensure!(
            self.counter_flags & flag != 0,
            InvalidArgument,
            "the counter-based event lacks the {name} flag that this list needs"
        );
        let last = last.lock();
        let next = Signal::counter(last.is_timed);
        next.info.event_handle.store(last.info.event_handle.load(Relaxed), Relaxed);
        Ok(next)
    }

    /// A counter-based event follows the command that was last appended or submitted.
    pub(crate) fn follow(&self, signal: &Arc<Signal>) {
        if let State::Counter(last) = &self.state {
            *last.lock() = signal.clone();
        }
    }

    pub(crate) fn latch(&self) -> Result<&Arc<Signal>> {
        match &self.state {
            State::Latch(signal) => Ok(signal),
            State::Counter(_) => Err(error!(
                UnsupportedFeature,
                "a counter-based event cannot be reset, or signalled by the host"
            )),
        }
    }

    pub(crate) fn timed_signal(&self) -> Result<Arc<Signal>> {
        let signal = self.signal();
        ensure!(
            signal.is_timed,
            InvalidSynchronizationObject,
            "the event was created without a timestamp flag"
        );
        Ok(signal)
    }

    pub fn signal_from_host(&self) -> Result<()> {
        let (signal, now) = (self.latch()?, HostTime::now());
        signal.set_times(Interval::new(self.device().clock, now, now));
        self.context.services.observer().into_iter().for_each(|it| it.host_signals(&signal.info));
        signal.raise();
        Ok(())
    }

    /// Lets messages call it by its handle.
    pub fn set_handle(&self, handle: usize) {
        self.signal().info.event_handle.store(handle, Relaxed);
    }

    pub fn reset(&self) -> Result<()> {
        self.latch().map(|signal| signal.reset())
    }

    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        // As in Intel's driver, the loss of its device ends a wait that nothing else would.
        let status = || self.device.lock().card.status();
        self.context.services.scheduler.wait_while(self.signal().next_point(), timeout, &status)?;
        status()
    }

    /// When its command ran, once it has.
    pub fn times(&self) -> Result<Interval> {
        let signal = self.timed_signal()?;
        self.context.services.scheduler.wait(signal.next_point(), Timeout::POLL)?;
        Ok(signal.times())
    }

    /// The application is done with it. A counter-based event is only a view of its command, and a
    /// latch that is set holds up nothing.
    pub fn release(&self) {
        if let State::Latch(signal) = &self.state
            && signal.value() == 0
        {
            self.context.services.release(Release::Event(&signal.info));
        }
    }
}
