//! Runs commands asynchronously.
//!
//! Each queue is a [`Stream`] of commands. The streams of one engine share a `ring`, which starts
//! their commands in the order of submission, on a pool with a thread for each core. No thread ever
//! waits on a stream's behalf: one that is blocked is parked on a [`Signal`], whose next raise wakes
//! it. Launches and large copies run in time slices of about a millisecond.
//!
//! No lock of the scheduler's is held while a command runs.

mod command;
mod engine;
mod host_wait;
mod pool;
mod ring;
mod signal;
mod stream;
mod word;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use zemock_abi::*;
use zemock_node::EngineId;
use zemock_os::thread::ThreadId;

pub(crate) use command::Command;
pub use command::{Execution, Failure, Operation, Remaining};
pub use engine::Engine;
pub use host_wait::Timeout;
use pool::ThreadPool;
use ring::Ring;
pub(crate) use signal::{Signal, SignalState, SyncPoint};
pub use stream::{Stream, StreamState};
pub(crate) use word::Word;

use crate::card::{Card, FailedAssertion};
use crate::device::Device;
use crate::error::Result;
use crate::memory::{Allocation, MemoryManager};
use crate::observer::Observer;

pub struct Scheduler {
    /// For our own work, which comes in time slices and never blocks.
    workers: ThreadPool,
    /// For what may block for ever, such as the application's functions. It grows as needed.
    blocking: ThreadPool,
    /// By physical number.
    cards: Vec<CardStreams>,
    memory: Arc<MemoryManager>,
    assertion: Arc<FailedAssertion>,
    observer: Option<Arc<dyn Observer>>,
    shuffle_seed: Option<u64>,
    /// Commands are counted only for an observer or a shuffle.
    next_command: AtomicU64,
    has_node_watcher: OnceCell<()>,
    is_shut_down: AtomicBool,
}

struct CardStreams {
    card: Arc<Card>,
    streams: Mutex<Vec<Weak<Stream>>>,
    /// Queues that agree on engine and priority share an order.
    rings: Mutex<BTreeMap<(EngineId, ze_command_queue_priority_t), Arc<Ring>>>,
}

impl Scheduler {
    pub(crate) fn new(
        cards: &[Arc<Card>],
        memory: Arc<MemoryManager>,
        assertion: Arc<FailedAssertion>,
        observer: Option<Arc<dyn Observer>>,
        shuffle_seed: Option<u64>,
    ) -> Self {
        let idle = |card: &Arc<Card>| CardStreams {
            card: card.clone(),
            streams: Mutex::default(),
            rings: Mutex::default(),
        };
        Self {
            workers: ThreadPool::one_per_core("zemock-worker"),
            blocking: ThreadPool::unbounded("zemock-host"),
            cards: cards.iter().map(idle).collect(),
            memory,
            assertion,
            observer,
            shuffle_seed,
            next_command: 0.into(),
            has_node_watcher: OnceCell::new(),
            is_shut_down: false.into(),
        }
    }

    /// A stream on queue `index` of a group that the device has. This starts the first threads, so
    /// that work that has been accepted always has one.
    pub(crate) fn create_stream(
        self: &Arc<Self>,
        device: &Arc<Device>,
        ordinal: u32,
        index: u32,
        priority: ze_command_queue_priority_t,
    ) -> Result<Arc<Stream>> {
        self.has_node_watcher.get_or_try_init(|| self.watch_node(&device.card))?;
        self.workers.ensure_one_thread()?;
        let id = EngineId { tile: device.card.tile(device.spec.tiles[0]), ordinal, index };
        let is_urgent = priority == ZE_COMMAND_QUEUE_PRIORITY_PRIORITY_HIGH;
        let new = || Arc::new(Ring::new(self.workers.clone(), is_urgent));
        let ring = self.cards[device.card.index]
            .rings
            .lock()
            .entry((id, priority))
            .or_insert_with(new)
            .clone();
        Ok(Stream::new(self.clone(), Engine::new(device.clone(), id), ring))
    }

    /// Starts the thread that wakes waiting streams when another process changes the node.
    fn watch_node(self: &Arc<Self>, card: &Card) -> Result<()> {
        let (scheduler, member) = (self.clone(), card.member.clone());
        self.blocking.reserve_thread()?.run(Box::new(move || {
            loop {
                let seen = member.node().changes();
                if scheduler.is_shut_down.load(SeqCst) {
                    return;
                }
                scheduler.streams().into_iter().for_each(Stream::unpark);
                member.node().wait_for_change(seen, None);
            }
        }));
        Ok(())
    }

    fn register(&self, stream: &Arc<Stream>) {
        let mut streams = self.cards[stream.engine.device.card.index].streams.lock();
        // Sweeping only before the vector grows keeps the cost per stream constant.
        if streams.len() == streams.capacity() {
            streams.retain(|stream| stream.strong_count() > 0);
            let live = streams.len();
            streams.reserve(live);
        }
        streams.push(Arc::downgrade(stream));
    }

    pub fn streams(&self) -> Vec<Arc<Stream>> {
        self.cards.iter().flat_map(|it| self.streams_of(&it.card)).collect()
    }

    fn streams_of(&self, card: &Card) -> Vec<Arc<Stream>> {
        self.cards[card.index].streams.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// The threads that it has started.
    pub fn threads(&self) -> Vec<ThreadId> {
        [self.workers.threads(), self.blocking.threads()].concat()
    }

    /// For each stream that may still use `allocation`, the end of the last command that may.
    pub(crate) fn last_uses(&self, allocation: &Arc<Allocation>) -> Vec<(Arc<Stream>, SyncPoint)> {
        let streams =
            self.streams().into_iter().filter(|it| it.engine.device.driver() == allocation.driver);
        streams.filter_map(|stream| stream.last_use(allocation).map(|end| (stream, end))).collect()
    }

    /// Waits for all that has been submitted to a device so far.
    pub fn wait_for_device(&self, device: &Device) -> Result<()> {
        let streams =
            self.streams_of(&device.card).into_iter().filter(|it| device.covers(&it.engine.device));
        let ends: Vec<_> = streams.map(|stream| stream.end()).collect();
        ends.into_iter().try_for_each(|end| self.wait(end, Timeout::FOREVER))?;
        device.card.status()
    }

    /// From now on nothing runs on the card. Its streams fail their commands, which wakes every waiter.
    fn stop_card(&self, card: &Card) {
        if card.stop() {
            self.streams_of(card).into_iter().for_each(Stream::unpark);
        }
    }

    /// Fails the work that is under way, and leaves this process with a card that works.
    pub(crate) fn reset_card(&self, card: &Card) {
        self.cancel_work(card);
        card.restart();
    }

    fn cancel_work(&self, card: &Card) {
        card.expect_loss();
        self.stop_card(card);
        self.streams_of(card)
            .iter()
            .for_each(|stream| _ = self.wait(stream.end(), Timeout::FOREVER));
    }

    /// Fails all work, and lets the threads end.
    pub(crate) fn shut_down(&self) {
        self.is_shut_down.store(true, SeqCst);
        for CardStreams { card, .. } in &self.cards {
            self.cancel_work(card);
            card.node().notify_change();
        }
        self.workers.shut_down();
        self.blocking.shut_down();
    }
}
