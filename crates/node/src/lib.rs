//! The state of a running node.
