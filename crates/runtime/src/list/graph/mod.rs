//! Recorded graphs. While an immediate list is capturing, its append calls go into a graph, and
//! nothing runs. Another list that waits for one of their events forks off, and captures too.
//!
//! As in Intel's driver, a graph holds the calls themselves. Instantiating it makes them again, in the
//! order of capture, on one regular list. So that is when most mistakes in them are found.

mod dot;

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use zemock_abi::*;

use super::{Callback, Dependencies, List, Mode};
use crate::context::Context;
use crate::device::Device;
use crate::error::Result;
use crate::event::Event;
use crate::handle_cell::{HandleCell, has_handle_cell};

/// An append call that has been kept, with copies of its arguments.
pub trait Call: Any + Send + Sync {
    fn name(&self) -> &'static str;

    /// The name and the text of each.
    fn arguments(&self) -> Vec<(&'static str, String)>;

    /// Whether it does no work, and so may come after the signal that joins its branch.
    fn only_synchronises(&self) -> bool;

    fn append_to(&self, list: &Arc<List>) -> Result<()>;
}

pub struct Graph {
    handle: HandleCell,
    /// Counts from 1.
    pub id: u64,
    /// The application created it, so it has a handle before its capture ends.
    is_preallocated: bool,
    context: Arc<Context>,
    state: Mutex<State>,
    destruction_callbacks: Mutex<Vec<Callback>>,
}

has_handle_cell!(Graph);

/// Where a list's calls go.
#[derive(Clone)]
pub(super) struct Capture {
    graph: Arc<Graph>,
    branch: usize,
}

/// Nodes and branches refer to each other by index.
#[derive(Default)]
struct State {
    phase: Phase,
    /// The device, queue group and flags of the list that began the capture.
    primary: Option<(Arc<Device>, u32, ze_command_list_flags_t)>,
    /// The first is that list's.
    branches: Vec<Branch>,
    nodes: Vec<Node>,
    /// By an event's address, the last node that signals it.
    signals: HashMap<usize, (Weak<Event>, usize)>,
    /// By the node that a branch forked from, the node of that branch which its parent last waited for.
    joins: HashMap<usize, usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Phase {
    #[default]
    New,
    Capturing,
    Paused,
    Ended,
}

/// What one list has captured.
struct Branch {
    list: Weak<List>,
    fork: Option<usize>,
    last_work: Option<usize>,
}

struct Node {
    call: Arc<dyn Call>,
    branch: usize,
    /// The nodes of other branches that it waits for.
    waits: Vec<usize>,
}

impl Graph {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        Self::with_origin(context, true)
    }

    fn with_origin(context: Arc<Context>, is_preallocated: bool) -> Arc<Self> {
        Arc::new(Self {
            handle: HandleCell::new(),
            id: 1 + context.services.graphs_created.fetch_add(1, Relaxed),
            is_preallocated,
            context,
            state: Mutex::default(),
            destruction_callbacks: Mutex::default(),
        })
    }

    pub fn primary_list(&self) -> Result<Arc<List>> {
        let state = self.state.lock();
        let first = state.branches.first().ok_or_else(|| {
            error!(InvalidArgument, "no list has captured into the graph").as_on_a_card()
        })?;
        first.list.upgrade().ok_or_else(|| error!(InvalidArgument, "its list has been destroyed"))
    }

    /// None while it has a fork that is not joined.
    pub fn is_empty(&self) -> Option<bool> {
        let state = self.state.lock();
        state.is_joined().then_some(state.nodes.is_empty())
    }

    /// In the order of capture.
    pub fn calls(&self) -> Result<Vec<Arc<dyn Call>>> {
        let state = self.state.lock();
        ensure!(state.phase == Phase::Ended, InvalidArgument, "the graph's capture has not ended");
        Ok(state.nodes.iter().map(|node| node.call.clone()).collect())
    }

    /// Its lists run their commands again, until it resumes.
    pub fn pause(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state.lock();
        card_rule!(state.phase == Phase::Capturing, InvalidArgument, "the graph is not capturing");
        self.detach(&mut state, Phase::Paused);
        Ok(())
    }

    pub fn resume(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state.lock();
        card_rule!(state.phase == Phase::Paused, InvalidArgument, "the graph is not paused");
        let primary = state.branches[0].list.upgrade();
        card_rule!(
            primary.is_some_and(|list| list.capture.lock().is_none()),
            InvalidArgument,
            "the graph's list is capturing into another graph, or has been destroyed"
        );
        state.phase = Phase::Capturing;
        for (branch, Branch { list, .. }) in state.branches.iter().enumerate() {
            if let Some(list) = list.upgrade() {
                list.capture.lock().get_or_insert_with(|| Capture { graph: self.clone(), branch });
            }
        }
        state.events().for_each(|event| self.mark(&event));
        Ok(())
    }

    pub fn instantiate(self: &Arc<Self>) -> Result<ExecutableGraph> {
        let calls = self.calls().map_err(|why| why.as_on_a_card())?;
        let state = self.state.lock();
        card_rule!(
            state.is_joined(),
            InvalidArgument,
            "a list has forked off the graph, and the list that it forked from does not wait for its last work"
        );
        let primary = state.primary.clone().filter(|_| !calls.is_empty());
        drop(state);
        let Some((device, ordinal, flags)) = primary else {
            return Ok(ExecutableGraph { source: self.clone(), list: None });
        };
        let list = Arc::new(List::regular(self.context.clone(), &device, ordinal, flags, false)?);
        for (index, call) in calls.iter().enumerate() {
            let place = || format!("in call {index} of the graph, {}", call.name());
            call.append_to(&list).map_err(|why| why.within(place()))?;
        }
        list.close();
        Ok(ExecutableGraph { source: self.clone(), list: Some(list) })
    }

    pub fn on_destruction(&self, callback: Callback) {
        self.destruction_callbacks.lock().push(callback);
    }

    /// The application is done with it. What was instantiated from it still runs.
    pub fn release(self: &Arc<Self>) {
        let mut state = self.state.lock();
        self.detach(&mut state, Phase::Ended);
        let contents = std::mem::take(&mut *state);
        drop(state);
        drop(contents);
        let callbacks = std::mem::take(&mut *self.destruction_callbacks.lock());
        callbacks.into_iter().for_each(|callback| callback());
    }

    /// Lets go of its lists and events.
    fn detach(self: &Arc<Self>, state: &mut State, phase: Phase) {
        state.phase = phase;
        for list in state.branches.iter().filter_map(|branch| branch.list.upgrade()) {
            list.capture.lock().take_if(|capture| Arc::ptr_eq(&capture.graph, self));
        }
        for event in state.events() {
            let is_ours = |mark: &mut Weak<_>| std::ptr::addr_eq(mark.as_ptr(), Arc::as_ptr(self));
            event.captured_in.lock().take_if(is_ours);
        }
    }

    fn mark(self: &Arc<Self>, event: &Event) {
        *event.captured_in.lock() = Some(Arc::<Self>::downgrade(self));
    }

    /// The graph that is capturing, and has a command that signals `event`.
    fn of(event: &Event) -> Option<Arc<Self>> {
        event.captured_in.lock().as_ref()?.upgrade()?.downcast().ok()
    }

    fn add_branch(
        self: &Arc<Self>,
        state: &mut State,
        list: &Arc<List>,
        fork: Option<usize>,
    ) -> Capture {
        let capture = Capture { graph: self.clone(), branch: state.branches.len() };
        state.branches.push(Branch { list: Arc::downgrade(list), fork, last_work: None });
        *list.capture.lock() = Some(capture.clone());
        capture
    }

    fn fork(self: &Arc<Self>, list: &Arc<List>, event: &Arc<Event>) -> Result<Capture> {
        let mut state = self.state.lock();
        let fork = state.signaller_of(event).filter(|_| state.phase == Phase::Capturing);
        ensure!(fork.is_some(), InvalidArgument, "another thread has just ended the capture");
        Ok(self.add_branch(&mut state, list, fork))
    }

    fn add_node(
        self: &Arc<Self>,
        branch: usize,
        call: Arc<dyn Call>,
        events: &Dependencies,
    ) -> Result<()> {
        let state = &mut *self.state.lock();
        ensure!(
            state.phase == Phase::Capturing,
            InvalidArgument,
            "another thread has just ended the capture"
        );
        let signallers = events.waits.iter().filter_map(|event| state.signaller_of(event));
        let waits: Vec<_> = signallers.filter(|&it| state.nodes[it].branch != branch).collect();
        for &awaited in &waits {
            let fork = state.branches[state.nodes[awaited].branch].fork;
            if let Some(fork) = fork.filter(|&fork| state.nodes[fork].branch == branch) {
                state.joins.insert(fork, awaited);
            }
        }
        let index = state.nodes.len();
        if !call.only_synchronises() {
            state.branches[branch].last_work = Some(index);
        }
        if let Some(event) = &events.signal {
            state.signals.insert(Arc::as_ptr(event).addr(), (Arc::downgrade(event), index));
            self.mark(event);
        }
        state.nodes.push(Node { call, branch, waits });
        Ok(())
    }
}

impl State {
    fn events(&self) -> impl Iterator<Item = Arc<Event>> {
        self.signals.values().filter_map(|(event, _)| event.upgrade())
    }

    fn signaller_of(&self, event: &Arc<Event>) -> Option<usize> {
        self.signals.get(&Arc::as_ptr(event).addr()).map(|&(_, node)| node)
    }

    /// Like Intel's driver, this counts no join before the capture has ended, and one for all the
    /// branches that forked from the same node.
    fn is_joined(&self) -> bool {
        let is_last_work =
            |&join: &usize| self.branches[self.nodes[join].branch].last_work <= Some(join);
        let mut forks = self.branches.iter().filter_map(|branch| branch.fork);
        forks.all(|fork| {
            self.phase == Phase::Ended && self.joins.get(&fork).is_some_and(is_last_work)
        })
    }
}

pub struct ExecutableGraph {
    pub source: Arc<Graph>,
    /// None if the graph is empty.
    list: Option<Arc<List>>,
}

impl ExecutableGraph {
    /// The application is done with it.
    pub fn release(&self) {
        self.list.iter().for_each(|list| list.release());
    }
}

impl List {
    fn can_capture(&self) -> bool {
        matches!(&self.mode, Mode::Immediate(queue) if queue.mode != ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS)
    }

    /// Captures into `graph`, or else into a new one.
    pub fn begin_capture(self: &Arc<Self>, graph: Option<Arc<Graph>>) -> Result<()> {
        card_rule!(self.capture.lock().is_none(), InvalidArgument, "the list is capturing already");
        // With a graph of the application's, Intel's driver lets any list begin, and captures nothing.
        card_rule!(
            graph.is_some() || self.can_capture(),
            InvalidArgument,
            "only an immediate list that is not synchronous can capture"
        );
        let graph = graph.unwrap_or_else(|| Graph::with_origin(self.context.clone(), false));
        let mut state = graph.state.lock();
        card_rule!(state.nodes.is_empty(), InvalidArgument, "the graph is not empty");
        ensure!(
            state.phase != Phase::Capturing,
            InvalidArgument,
            "another list is capturing into the graph"
        );
        let flags = self.flags & ZE_COMMAND_LIST_FLAG_IN_ORDER;
        let primary = Some((self.device().clone(), self.ordinal, flags));
        *state = State { phase: Phase::Capturing, primary, ..State::default() };
        graph.add_branch(&mut state, self, None);
        Ok(())
    }

    /// `wants_graph` says whether the caller has a place for the result.
    pub fn end_capture(&self, wants_graph: bool) -> Result<Arc<Graph>> {
        let Capture { graph, branch } = self.current_capture()?;
        card_rule!(
            wants_graph || graph.is_preallocated && branch == 0,
            InvalidArgument,
            "there is no place for the handle of the new graph"
        );
        // Intel's driver gives the fork as a graph of its own, which its parent still owns.
        ensure!(branch == 0, InvalidArgument, "the list is a fork, and did not begin the capture");
        graph.detach(&mut graph.state.lock(), Phase::Ended);
        Ok(graph)
    }

    /// Ends the capture of a list that is destroyed.
    pub(super) fn abandon_capture(&self) {
        let capture = self.capture.lock().take();
        if let Some(Capture { graph, branch: 0 }) = capture {
            graph.detach(&mut graph.state.lock(), Phase::Ended);
        }
    }

    pub fn is_capturing(&self) -> bool {
        self.capture.lock().is_some()
    }

    /// The graph that it is capturing into.
    pub fn graph(&self) -> Result<Arc<Graph>> {
        self.current_capture().map(|capture| capture.graph)
    }

    fn current_capture(&self) -> Result<Capture> {
        let capture = self.capture.lock().clone();
        capture.ok_or_else(|| error!(InvalidArgument, "the list is not capturing").as_on_a_card())
    }

    /// Says whether an append call with these events has gone into a graph, and so must not be made.
    pub fn capture(
        self: &Arc<Self>,
        events: &Dependencies,
        keep: impl FnOnce() -> Result<Arc<dyn Call>>,
    ) -> Result<bool> {
        let mut captured = events.waits.iter().filter_map(|event| Some((Graph::of(event)?, event)));
        if !self.can_capture() {
            card_rule!(
                captured.next().is_none(),
                InvalidListType,
                "a regular or synchronous list cannot wait for an event of a graph that is capturing"
            );
            return Ok(false);
        }
        let current = self.capture.lock().clone();
        let Capture { graph, branch } = match (current, captured.next()) {
            (Some(capture), _) => capture,
            (None, None) => return Ok(false),
            (None, Some((graph, event))) => {
                // Intel's driver aborts.
                ensure!(
                    captured.next().is_none(),
                    InvalidArgument,
                    "a list cannot fork from two events of a graph at once"
                );
                graph.fork(self, event)?
            }
        };
        graph.add_node(branch, keep()?, events).map(|()| true)
    }

    pub fn append_graph(&self, graph: &ExecutableGraph, events: Dependencies) -> Result<()> {
        let Some(list) = &graph.list else { return self.barrier(events) };
        // Intel's driver reports success, and appends nothing.
        ensure!(self.is_immediate(), InvalidArgument, "only an immediate list can run a graph");
        list.claim_events_that_follow_graphs();
        self.append_lists(std::slice::from_ref(list), events)
    }
}
