//! The interface of a kernel: what a front end declares, and what a launch must supply.

/// What a kernel expects in one argument position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    /// A scalar, vector or struct, by value.
    Value {
        size: u32,
    },
    /// A pointer to global, constant or generic memory.
    Pointer,
    /// A block of local memory, which the caller gives by size.
    Local,
    Image(zemock_image::Kind),
    /// The eight bytes of [`zemock_image::Sampler::to_bits`].
    Sampler,
}

/// What a kernel declares about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub required_group_size: Option<[u32; 3]>,
    pub group_size_hint: Option<[u32; 3]>,
    pub required_sub_group_size: Option<u32>,
    /// Bytes per work-group, not counting [`Parameter::Local`] blocks.
    pub local_memory: u32,
    /// Bytes per work-item.
    pub private_memory: u32,
}
