//! Describes a device to the SPIR-V front end, which knows nothing of topologies.

use zemock_abi::ZE_DEVICE_MODULE_FLAG_FP16;
use zemock_spirv::{Combination, MatrixUnits, Precision, Target};
use zemock_topology::{self as topology, MatrixElement};

use crate::device::Device;

pub fn target(device: &Device) -> Target {
    let properties = &device.properties;
    Target {
        fp16: properties.moduleFlags & ZE_DEVICE_MODULE_FLAG_FP16 != 0,
        sub_group_sizes: properties.subGroupSizes.clone(),
        local_memory: properties.maxSharedLocalMemory,
        group_size: properties.maxTotalGroupSize,
        matrix: matrix_units(&device.card.spec.matrix),
    }
}

fn matrix_units(units: &topology::MatrixUnits) -> MatrixUnits {
    let combinations = units.combinations.iter().flat_map(|it| {
        it.shapes.iter().map(|shape| Combination {
            inputs: it.inputs.iter().map(precision).collect(),
            sums: it.sums.iter().map(precision).collect(),
            shape: shape.clone(),
        })
    });
    MatrixUnits {
        width: units.width,
        block_io: units.block_io,
        combinations: combinations.collect(),
    }
}

fn precision(element: &MatrixElement) -> Precision {
    match element {
        MatrixElement::U8 => Precision::U8,
        MatrixElement::S8 => Precision::S8,
        MatrixElement::I32 => Precision::I32,
        MatrixElement::Fp16 => Precision::Half,
        MatrixElement::Bf16 => Precision::BFloat,
        MatrixElement::Tf32 => Precision::Tf32,
        MatrixElement::Fp32 => Precision::Float,
    }
}
