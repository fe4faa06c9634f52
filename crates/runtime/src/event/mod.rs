//! Events. An event is either a latch, which is signalled and reset, or counter-based, and then
//! stands for the last command that was to signal it.

mod address;
mod external;
mod pool;
mod shared;

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use zemock_abi::*;
use zemock_exec::Address;

use address::Words;
pub use external::ExternalCounter;
pub use pool::EventPool;
use shared::SharedCounters;

use crate::clock::{HostTime, Interval};
use crate::context::Context;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory::IpcHandle;
use crate::observer::Release;
use crate::scheduler::{Signal, Timeout};

const LIST_KINDS: u32 =
    ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE | ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE;
const TIMESTAMPS: u32 =
    ZE_EVENT_COUNTER_BASED_FLAG_DEVICE_TIMESTAMP | ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP;

#[derive(Clone, Copy)]
pub struct Scopes {
    pub signal: ze_event_scope_flags_t,
    pub wait: ze_event_scope_flags_t,
}

pub struct Event {
    pub pool: Option<Arc<EventPool>>,
    pub scopes: Scopes,
    /// The kinds of list that can signal it, if it was created as a counter-based event.
    counter_flags: ze_event_counter_based_flags_t,
    /// Each replay of a graph makes it stand for the graph's command again.
    pub(crate) follows_graphs: bool,
    /// The graph that is capturing, and has a command that signals it.
    pub(crate) captured_in: Mutex<Option<Weak<dyn Any + Send + Sync>>>,
    keeps_time: bool,
    /// It was created with the flag for the host's timestamps, and without that for the device's.
    has_only_host_time: bool,
    handle: AtomicUsize,
    /// That of the last list that was to signal it, and before that of its pool.
    device: Mutex<Arc<Device>>,
    context: Arc<Context>,
    state: State,
    words: Mutex<Words>,
}

enum State {
    Latch(Arc<Signal>, Mutex<Conversion>),
    Counter(Mutex<Counter>),
    Aggregate(Arc<Signal>),
    Shared(SharedCounters),
}

/// What a counter-based event stands for.
enum Counter {
    Nothing,
    Command(Arc<Signal>),
    External { for_lists: Arc<Signal>, for_host: Option<Arc<Signal>> },
}

/// On some cards, Intel's driver makes a latch counter-based when an in-order immediate list is to
/// signal it. It stays a latch here, and only answers as the converted event would.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Conversion {
    Possible,
    Done,
    /// And the host has reset it since, so it stands for no command.
    DoneAndReset,
    /// Another kind of list has used it.
    Never,
}

impl Event {
    pub fn in_pool(pool: Arc<EventPool>, index: u32, scopes: Scopes) -> Result<Self> {
        card_rule!(
            index < pool.count,
            InvalidArgument,
            "index {index} is outside a pool of {} events",
            pool.count
        );
        let state = if pool.counter_flags == 0 {
            let signal = pool.latch(index);
            let conversion =
                if signal.info.is_shared { Conversion::Never } else { Conversion::Possible };
            State::Latch(signal, conversion.into())
        } else {
            State::Counter(Counter::Nothing.into())
        };
        let event = Self::new(pool.context.clone(), pool.device.clone(), scopes, state);
        let (counter_flags, keeps_time) = (pool.counter_flags, pool.keeps_time());
        Ok(Self { pool: Some(pool), counter_flags, keeps_time, ..event })
    }

    pub fn counter_based(
        context: Arc<Context>,
        device: &Arc<Device>,
        flags: ze_event_counter_based_flags_t,
        scopes: Scopes,
        external: Option<ExternalCounter>,
    ) -> Result<Self> {
        context.ensure_usable(device)?;
        let (is_shared, keeps_time) =
            (flags & ZE_EVENT_COUNTER_BASED_FLAG_IPC != 0, flags & TIMESTAMPS != 0);
        card_rule!(
            !(is_shared && keeps_time),
            InvalidArgument,
            "an event cannot both be shared and keep timestamps"
        );
        let counter_flags = match flags & LIST_KINDS {
            0 => ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE,
            kinds => kinds,
        };
        let state = match external {
            Some(counter) => State::external(&context, counter, keeps_time)?,
            None if is_shared => State::Shared(SharedCounters::new(counter_flags, scopes)?),
            None => State::Counter(Counter::Nothing.into()),
        };
        let follows_graphs = flags & ZE_EVENT_COUNTER_BASED_FLAG_GRAPH_EXTERNAL != 0;
        let event = Self::new(context, device.clone(), scopes, state);
        let has_only_host_time = flags & TIMESTAMPS == ZE_EVENT_COUNTER_BASED_FLAG_HOST_TIMESTAMP;
        Ok(Self { counter_flags, keeps_time, has_only_host_time, follows_graphs, ..event })
    }

    /// The counter-based event of another process.
    pub fn open(context: Arc<Context>, handle: IpcHandle) -> Result<Self> {
        let (counters, counter_flags, scopes) = SharedCounters::open(handle)?;
        let device = context.first_device().clone();
        Ok(Self { counter_flags, ..Self::new(context, device, scopes, State::Shared(counters)) })
    }

    pub fn export(&self) -> Result<IpcHandle> {
        let State::Shared(counters) = &self.state else {
            let why =
                "only a counter-based event with the IPC flag and its own counter can be shared";
            return Err(error!(InvalidArgument, "{why}").as_on_a_card());
        };
        counters.export(self.context.memory())
    }

    fn new(context: Arc<Context>, device: Arc<Device>, scopes: Scopes, state: State) -> Self {
        Self {
            pool: None,
            scopes,
            counter_flags: 0,
            follows_graphs: false,
            captured_in: Mutex::default(),
            keeps_time: false,
            has_only_host_time: false,
            handle: 0.into(),
            device: device.into(),
            context,
            state,
            words: Mutex::default(),
        }
    }

    pub fn device(&self) -> Arc<Device> {
        self.device.lock().clone()
    }

    pub fn is_created_counter_based(&self) -> bool {
        self.counter_flags != 0
    }

    /// Zero unless it is counter-based, or has become so.
    pub fn counter_flags(&self) -> ze_event_counter_based_flags_t {
        match &self.state {
            State::Latch(_, conversion) if conversion.lock().is_done() => {
                ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE
            }
            _ => self.counter_flags,
        }
    }

    /// Lets messages call it by its handle.
    pub fn set_handle(&self, handle: usize) {
        self.handle.store(handle, Relaxed);
        self.signal().into_iter().for_each(|signal| self.name(&signal));
    }

    fn name(&self, signal: &Signal) {
        signal.info.event_handle.store(self.handle.load(Relaxed), Relaxed);
    }

    /// None if it is counter-based, and stands for nothing.
    fn signal(&self) -> Option<Arc<Signal>> {
        match &self.state {
            State::Latch(signal, conversion) => {
                (*conversion.lock() != Conversion::DoneAndReset).then(|| signal.clone())
            }
            State::Aggregate(signal) => Some(signal.clone()),
            State::Counter(counter) => match &*counter.lock() {
                Counter::Nothing => None,
                Counter::Command(signal) | Counter::External { for_lists: signal, .. } => {
                    Some(signal.clone())
                }
            },
            State::Shared(counters) => counters.last().inspect(|signal| self.name(signal)),
        }
    }

    fn has_no_command(&self) -> Error {
        let why = match self.state {
            State::Latch(..) => {
                "the event became counter-based in an in-order immediate list, and no command has \
                 been appended to signal it since its reset"
            }
            _ => "no command has been appended to signal the counter-based event",
        };
        error!(InvalidArgument, "{why}").as_on_a_card()
    }

    /// What a wait that is appended now waits for.
    pub(crate) fn signal_to_await(&self, is_immediate: bool) -> Result<Arc<Signal>> {
        if !is_immediate && let State::Latch(_, conversion) = &self.state {
            let conversion = &mut *conversion.lock();
            if *conversion == Conversion::Possible
                || *conversion == Conversion::Done && self.keeps_time
            {
                *conversion = Conversion::Never;
            }
        }
        self.signal().ok_or_else(|| self.has_no_command())
    }

    /// What a command that is appended now is to raise. The rules are those of Intel's
    /// `handleCounterBasedEventOperations`.
    pub(crate) fn signal_to_raise(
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
        if let State::Latch(signal, conversion) = &self.state {
            let converts = device.properties.convertsEvents && is_in_order && is_immediate;
            let conversion = &mut *conversion.lock();
            let is_done = converts && *conversion != Conversion::Never;
            *conversion = if is_done { Conversion::Done } else { Conversion::Never };
            return Ok(signal.clone());
        }
        card_rule!(
            is_in_order,
            InvalidArgument,
            "only an in-order list can signal a counter-based event"
        );
        let (flag, name) = match is_immediate {
            true => (ZE_EVENT_COUNTER_BASED_FLAG_IMMEDIATE, "IMMEDIATE"),
            false => (ZE_EVENT_COUNTER_BASED_FLAG_NON_IMMEDIATE, "NON_IMMEDIATE"),
        };
        card_rule!(
            self.counter_flags & flag != 0,
            InvalidArgument,
            "the counter-based event lacks the {name} flag that this list needs"
        );
        // Intel's driver crashes, as it has nowhere to put the host's time.
        ensure!(
            !self.has_only_host_time,
            InvalidArgument,
            "an event with the flag HOST_TIMESTAMP needs DEVICE_TIMESTAMP too"
        );
        let signal = match &self.state {
            State::Aggregate(signal) => signal.clone(),
            State::Shared(counters) => counters.next()?,
            State::Counter(_) | State::Latch(..) => Signal::counter(self.keeps_time),
        };
        self.name(&signal);
        Ok(signal)
    }

    /// Makes a counter-based event stand for the command that raises `signal`.
    pub(crate) fn follow(&self, signal: &Arc<Signal>) {
        match &self.state {
            State::Counter(counter) => *counter.lock() = Counter::Command(signal.clone()),
            State::Shared(counters) => counters.follow(signal),
            State::Latch(..) | State::Aggregate(_) => {}
        }
    }

    /// What a reset that is appended now is to clear.
    pub(crate) fn signal_to_reset(&self) -> Result<Arc<Signal>> {
        let State::Latch(signal, conversion) = &self.state else {
            return Err(
                error!(InvalidArgument, "a counter-based event cannot be reset").as_on_a_card()
            );
        };
        *conversion.lock() = Conversion::Never;
        Ok(signal.clone())
    }

    /// Whether it is counter-based and keeps timestamps, and has had no command yet.
    pub fn lacks_a_place_for_times(&self) -> bool {
        self.keeps_time && self.is_created_counter_based() && self.signal().is_none()
    }

    /// What holds the times of its command.
    pub(crate) fn timed_signal(&self) -> Result<Arc<Signal>> {
        ensure!(
            self.keeps_time,
            InvalidSynchronizationObject,
            "the event was created without a timestamp flag"
        );
        match &self.state {
            State::Latch(signal, _) => Ok(signal.clone()),
            _ => self.signal().ok_or_else(|| {
                error!(InvalidArgument, "the counter-based event has had no command to time")
            }),
        }
    }

    pub fn signal_from_host(&self) -> Result<()> {
        let refusal = |why| error!(UnsupportedFeature, "{why}").as_on_a_card();
        let State::Latch(signal, conversion) = &self.state else {
            return Err(refusal("the host cannot signal a counter-based event"));
        };
        if conversion.lock().is_done() {
            return Err(refusal(
                "the event became counter-based in an in-order immediate list, so the host cannot signal it",
            ));
        }
        let now = HostTime::now();
        signal.set_times(Interval::new(self.device().clock, now, now));
        self.context.services.observer().into_iter().for_each(|it| it.host_signals(&signal.info));
        signal.raise();
        Ok(())
    }

    pub fn reset(&self) -> Result<()> {
        let State::Latch(signal, conversion) = &self.state else {
            let refusal = error!(UnsupportedFeature, "a counter-based event cannot be reset");
            return Err(refusal.as_on_a_card());
        };
        // On a card, a wait for a converted event is for its command, which no reset undoes.
        if let conversion @ Conversion::Done = &mut *conversion.lock() {
            *conversion = Conversion::DoneAndReset;
        } else if signal.value() != 0 {
            self.context.services.release(Release::Signal(&signal.info));
        }
        signal.reset();
        Ok(())
    }

    pub fn synchronize(&self, timeout: Timeout) -> Result<()> {
        card_rule!(
            self.captured_in.lock().is_none(),
            UnsupportedFeature,
            "the event's command is in a graph that is still capturing"
        );
        self.wait(timeout)
    }

    /// A counter-based event that stands for nothing is complete.
    pub fn wait(&self, timeout: Timeout) -> Result<()> {
        // As in Intel's driver, the loss of its device ends a wait that nothing else would.
        let status = || self.device.lock().card.status();
        if let Some(signal) = self.signal_for_host()? {
            self.context.services.scheduler.wait_while(signal.next_point(), timeout, &status)?;
        }
        status()
    }

    fn signal_for_host(&self) -> Result<Option<Arc<Signal>>> {
        if let State::Counter(counter) = &self.state
            && let Counter::External { for_host, .. } = &*counter.lock()
        {
            card_rule!(
                for_host.is_some(),
                InvalidSynchronizationObject,
                "the event's counter has no host address"
            );
            return Ok(for_host.clone());
        }
        Ok(self.signal())
    }

    /// When its command ran, once it has.
    pub fn times(&self) -> Result<Interval> {
        self.wait(Timeout::POLL)?;
        Ok(self.timed_signal()?.times())
    }

    /// An address, and the value that it holds once the event is complete. For a counter-based event,
    /// they are those of the command that it stands for now.
    pub fn device_address(&self) -> Result<(Address, u64)> {
        card_rule!(
            !self.keeps_time || self.counter_flags() != 0,
            InvalidArgument,
            "an event that keeps timestamps has an address only if it is counter-based"
        );
        let signal = self.signal().ok_or_else(|| self.has_no_command())?;
        ensure!(
            !signal.info.is_shared,
            UnsupportedFeature,
            "the address of an event that processes share is not implemented"
        );
        signal.expose(|| self.words.lock().next(&self.context))
    }

    /// The application is done with it. A counter-based event is only a view of its command, and a
    /// latch that is set holds up nothing.
    pub fn release(&self) {
        if let State::Latch(signal, _) = &self.state
            && signal.value() == 0
        {
            self.context.services.release(Release::Event(&signal.info));
        }
    }
}

impl Conversion {
    fn is_done(self) -> bool {
        matches!(self, Self::Done | Self::DoneAndReset)
    }
}
