//! The parts of OpenCL C that a card has. The device reports the same lists that the compiler gets.

/// What differs from card to card.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    pub fp16: bool,
    pub fp64: bool,
    pub int64_atomics: bool,
    pub images: bool,
}

const EXTENSIONS: &[&str] = &[
    "cl_khr_byte_addressable_store",
    "cl_khr_global_int32_base_atomics",
    "cl_khr_global_int32_extended_atomics",
    "cl_khr_local_int32_base_atomics",
    "cl_khr_local_int32_extended_atomics",
    "cl_khr_subgroups",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_clustered_reduce",
    "cl_khr_subgroup_extended_types",
    "cl_khr_subgroup_non_uniform_arithmetic",
    "cl_khr_subgroup_non_uniform_vote",
    "cl_khr_subgroup_shuffle",
    "cl_khr_subgroup_shuffle_relative",
    "cl_intel_required_subgroup_size",
    "cl_intel_subgroup_local_block_io",
    "cl_intel_subgroups",
    "cl_intel_subgroups_char",
    "cl_intel_subgroups_long",
    "cl_intel_subgroups_short",
];

const OPTIONAL_FEATURES: &[&str] = &[
    "__opencl_c_atomic_order_acq_rel",
    "__opencl_c_atomic_order_seq_cst",
    "__opencl_c_atomic_scope_all_devices",
    "__opencl_c_atomic_scope_device",
    "__opencl_c_generic_address_space",
    "__opencl_c_int64",
    "__opencl_c_program_scope_global_variables",
    "__opencl_c_subgroups",
    "__opencl_c_work_group_collective_functions",
];

impl Features {
    pub fn extensions(&self) -> Vec<&'static str> {
        present(&[
            (true, EXTENSIONS),
            (self.fp16, &["cl_khr_fp16"]),
            (self.fp64, &["cl_khr_fp64"]),
            (self.int64_atomics, &["cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"]),
            (self.images, &["cl_khr_3d_image_writes"]),
        ])
    }

    /// The feature macros of OpenCL C 3.0.
    pub fn optional_features(&self) -> Vec<&'static str> {
        let images =
            ["__opencl_c_images", "__opencl_c_read_write_images", "__opencl_c_3d_image_writes"];
        present(&[
            (true, OPTIONAL_FEATURES),
            (self.fp64, &["__opencl_c_fp64"]),
            (self.images, &images),
        ])
    }

    pub(crate) fn clang_options(&self) -> Vec<String> {
        let enabled = [self.extensions(), self.optional_features()].concat().join(",+");
        let images = if self.images { "-D__IMAGE_SUPPORT__" } else { "-U__IMAGE_SUPPORT__" };
        let ours =
            ["-Xclang", &format!("-cl-ext=-all,+{enabled}"), "-D__OPENCL_VERSION__=300", images];
        // clang defines the macro of an extension only if it knows it.
        let macros = self.extensions().into_iter().map(|name| format!("-D{name}"));
        ours.into_iter().map(String::from).chain(macros).collect()
    }
}

fn present(groups: &[(bool, &[&'static str])]) -> Vec<&'static str> {
    groups.iter().filter(|(has, _)| *has).flat_map(|(_, names)| *names).copied().collect()
}
