//! The Level Zero API over virtual Intel GPUs.
