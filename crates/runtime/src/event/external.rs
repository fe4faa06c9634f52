//! Counter-based events whose counter is in the application's own memory.

use zemock_exec::Address;

use super::{Counter, State};
use crate::context::Context;
use crate::error::Result;
use crate::scheduler::{Signal, Word};

/// A counter of the application's. Its event is complete once that has reached `completion`.
#[derive(Clone, Copy)]
pub enum ExternalCounter {
    /// The application counts, until a command is to signal the event. Lists and the host may each
    /// have their own copy to look at.
    Sync { for_lists: Address, for_host: Option<Address>, completion: u64 },
    /// Each command that signals the event adds to it.
    Aggregate { address: Address, increment: u64, completion: u64 },
}

impl State {
    pub(super) fn external(
        context: &Context,
        counter: ExternalCounter,
        keeps_time: bool,
    ) -> Result<Self> {
        let memory = context.memory();
        match counter {
            ExternalCounter::Sync { for_lists, for_host, completion } => {
                card_rule!(for_lists.0 != 0, InvalidArgument, "the counter has no device address");
                let watch = |address| -> Result<_> {
                    let word = Word::readable(memory, address)?;
                    Ok(Signal::external_counter(word, 0, completion, keeps_time))
                };
                let (for_lists, for_host) = (watch(for_lists)?, for_host.map(watch).transpose()?);
                Ok(Self::Counter(Counter::External { for_lists, for_host }.into()))
            }
            ExternalCounter::Aggregate { address, increment, completion } => {
                card_rule!(
                    context.find(address).is_some(),
                    InvalidArgument,
                    "the counter at {address} is not in an allocation"
                );
                card_rule!(increment > 0, InvalidArgument, "the counter's increment is 0");
                let word = Word::writable(memory, address)?;
                Ok(Self::Aggregate(Signal::external_counter(
                    word, increment, completion, keeps_time,
                )))
            }
        }
    }
}
