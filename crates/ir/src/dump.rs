//! Where the compiler's intermediate results go, for someone who is tracing a wrong value.

/// Receives the stages of one kernel as named files. The compiler does no I/O itself.
pub trait Dump: Send + Sync {
    fn write(&self, file_name: &str, contents: &[u8]);
}
