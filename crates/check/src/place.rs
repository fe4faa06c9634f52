//! Puts into words where in a kernel's memory something happened.

use std::sync::Arc;

use zemock_exec::Place;

use crate::allocations::{AllocationRecord, Allocations};
use crate::stack::Stack;

pub struct Described {
    /// As in "at offset 4 of a local variable of 256 bytes".
    pub phrase: String,
    pub allocation: Option<AllocationRecord>,
    /// The same for all the bytes of a variable, and for all the allocations that one call makes.
    pub key: (Place, Option<Stack>),
}

pub fn describe(place: Place, allocations: &Allocations) -> Described {
    match place {
        Place::Allocation(address) => {
            let allocation = allocations.meant_for(address).filter(|it| it.info.maps(address));
            let phrase =
                allocation.as_ref().map_or(format!("at {address}"), |it| it.locate(address));
            let key = (
                Place::Allocation(Default::default()),
                allocation.as_ref().map(|it| it.made_at.clone()),
            );
            Described { phrase, allocation, key }
        }
        Place::Variable { space, argument, length, offset } => {
            let which = argument.map(|index| format!(", argument {index}")).unwrap_or_default();
            let phrase =
                format!("at offset {offset} of a {space} variable of {length} bytes{which}");
            let whole = Place::Variable { space, argument, length: 0, offset: 0 };
            Described { phrase, allocation: None, key: (whole, None) }
        }
        Place::Register => Described {
            phrase: "in a private variable".into(),
            allocation: None,
            key: (place, None),
        },
    }
}

/// As in "file.cpp:12".
pub fn source_text((file, line): &(Arc<str>, u32)) -> String {
    zemock_exec::source_text(file, *line)
}

/// The end of a sentence that gives a source line, if there is one.
pub fn at_source(source: &Option<(Arc<str>, u32)>) -> String {
    source.as_ref().map(|it| format!(", at {}", source_text(it))).unwrap_or_default()
}
