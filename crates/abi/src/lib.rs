//! The Level Zero types and the one list of its functions.
