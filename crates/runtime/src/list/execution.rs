//! Executing closed lists, on a queue or on an immediate list.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Dependencies, List, Mode, RecordedCommand, Recording};
use crate::error::Result;
use crate::fence::Fence;
use crate::observer::Order;
use crate::queue::Queue;
use crate::scheduler::Command;

impl List {
    /// Runs closed lists on this immediate one.
    pub fn append_lists(&self, lists: &[Arc<Self>], events: Dependencies) -> Result<()> {
        let queue = self.queue()?;
        Self::ensure_executable(lists)?;
        let before = self.command(None, Dependencies { signal: None, ..events })?.issue();
        let after =
            self.command(None, Dependencies { signal: events.signal, ..Default::default() })?;
        let commands = Self::replay(lists, queue)?;
        let issued = after.issue();
        after.claim_event();
        queue.submit([before].into_iter().chain(commands).chain([issued]))
    }

    /// One execution of closed lists, or none of it if any is unfit for the queue.
    fn replay(lists: &[Arc<Self>], queue: &Queue) -> Result<Vec<Command>> {
        queue.device().card.status()?;
        let recordings =
            lists.iter().map(|list| list.recording_for(queue)).collect::<Result<Vec<_>>>()?;
        let work = |recording: &&Mutex<Recording>| -> Vec<_> {
            recording
                .lock()
                .commands
                .iter()
                .filter_map(|command| command.operation.clone())
                .collect()
        };
        queue.admit(recordings.iter().flat_map(work))?;
        let mut commands = Vec::new();
        for recording in recordings {
            let first = commands.len();
            commands.extend(recording.lock().commands.iter().map(RecordedCommand::issue));
            commands.get_mut(first).into_iter().for_each(|issued: &mut Command| {
                issued.order = issued.order.max(Order::AfterEarlier)
            });
        }
        Ok(commands)
    }

    fn ensure_executable(lists: &[Arc<Self>]) -> Result<()> {
        ensure!(!lists.is_empty(), InvalidSize, "there is no list to execute");
        lists.iter().try_for_each(|list| list.closed_recording().map(drop))
    }

    /// What a card checks of a list that is to be executed.
    fn closed_recording(&self) -> Result<&Mutex<Recording>> {
        let Mode::Regular(recording) = &self.mode else {
            return Err(
                error!(InvalidArgument, "an immediate list cannot be executed").as_on_a_card()
            );
        };
        card_rule!(recording.lock().is_closed, InvalidArgument, "the list is not closed");
        Ok(recording)
    }

    fn recording_for(&self, queue: &Queue) -> Result<&Mutex<Recording>> {
        let recording = self.closed_recording()?;
        let Recording { commands, needs_closing, .. } = &*recording.lock();
        // A card takes each of these, and then runs something else or hangs.
        ensure!(
            !needs_closing,
            InvalidArgument,
            "a launch's kernel, groups or local memory have changed since the list was closed"
        );
        let (made_for, card) = (self.device().card.index, queue.device().card.index);
        ensure!(
            made_for == card,
            InvalidArgument,
            "a list that was made for card {made_for} cannot run on card {card}"
        );
        ensure!(
            self.group.computes() == queue.group.computes(),
            InvalidListType,
            "a list for queue group {} cannot run in group {}",
            self.ordinal,
            queue.ordinal
        );
        let operations = commands.iter().filter_map(|command| command.operation.as_ref());
        match operations.flat_map(|operation| operation.allocations()).find(|used| used.is_freed())
        {
            Some(freed) => {
                Err(error!(InvalidArgument, "the list uses {freed}, which has been freed"))
            }
            None => Ok(recording),
        }
    }
}

impl Queue {
    /// Submits one execution of closed lists.
    pub fn execute(&self, lists: &[Arc<List>], fence: Option<&Fence>) -> Result<()> {
        List::ensure_executable(lists)?;
        // On a card, a fence counts the submissions to the engine of its own queue.
        ensure!(
            fence.is_none_or(|fence| fence.queue.shares_engine_with(self)),
            InvalidSynchronizationObject,
            "the fence belongs to another queue, which uses another engine"
        );
        let commands = List::replay(lists, self)?;
        self.submit(commands.into_iter().chain(fence.map(Fence::arm)))
    }
}
