//! The operations that steps run.
//!
//! Arithmetic has four types: integers of 32 and 64 bits, floats and doubles. Its operands are dense
//! vectors or scalars. The operations in [`moves`] bring all other types and regions to that form,
//! and back.

pub mod flags;
pub mod float;
mod form;
pub mod integer;
pub mod moves;

use std::marker::PhantomData;

use bytemuck::Pod;
pub use form::{Form, Operation, Test};
use zemock_exec::Isa;
use zemock_math::{Integer, Native, Real};

use crate::registers::{Enable, FloatMode, Registers, Slot};
use crate::vectorised::{Handler, Vectorised};

pub struct Step {
    /// For the usual [`FloatMode`], and for any other.
    handlers: [Handler<Operands>; 2],
    pub operands: Operands,
    pub form: Option<Form>,
    /// Whether its form holds only in the usual mode.
    pub uses_mode: bool,
    /// One for a scalar.
    pub channels: u8,
    /// Whether it is the first of its instruction, so that no temporary is in use.
    pub is_first: bool,
}

#[derive(Clone, Copy)]
pub struct Operands {
    pub destination: Slot,
    pub sources: [Slot; 3],
    pub enable: Enable,
    /// Each operation says what these are to it.
    pub parameters: [u64; 3],
}

pub trait Op {
    /// Whether its result depends on how floats are rounded and flushed.
    const USES_MODE: bool = false;
    /// None if native code leaves it to its handler.
    const FORM: Option<Form> = None;

    fn run<const N: usize>(operands: &Operands, mode: FloatMode, registers: &mut Registers);
}

impl Step {
    pub fn new<O: Op>(isa: Isa, channels: u8, operands: Operands, is_first: bool) -> Self {
        let usual = || Handler::of::<InMode<O, true>>(isa, channels);
        let other = if const { O::USES_MODE } {
            Handler::of::<InMode<O, false>>(isa, channels)
        } else {
            usual()
        };
        let form = O::FORM;
        let uses_mode =
            O::USES_MODE || form.is_some_and(|it| matches!(it.operation, Operation::ToInteger(_)));
        Self { handlers: [usual(), other], operands, form, uses_mode, channels, is_first }
    }

    #[inline(always)]
    pub fn run_all(steps: &[Self], registers: &mut Registers) {
        // A write to the control register is the last of its block.
        let mode = usize::from(!registers.mode().is_usual());
        steps.iter().for_each(|step| step.handlers[mode].call(&step.operands, registers));
    }
}

/// In the usual mode, the compiler knows the rounding and drops the code for all others.
struct InMode<O, const IS_USUAL: bool>(PhantomData<O>);

impl<O: Op, const IS_USUAL: bool> Vectorised for InMode<O, IS_USUAL> {
    type Input = Operands;
    type Output = ();

    #[inline(always)]
    fn run<const N: usize>(operands: &Operands, registers: &mut Registers) {
        O::run::<N>(
            operands,
            if IS_USUAL { FloatMode::USUAL } else { registers.mode() },
            registers,
        );
    }
}

/// An integer type, whose arithmetic wraps.
pub trait Word: Integer + Pod {
    /// Keeps the low bits.
    #[inline(always)]
    fn of(bits: u64) -> Self {
        Self::from_wide(bits.into())
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_wide() as u64
    }
}

impl<T: Integer + Pod> Word for T {}

/// A float or a double.
pub trait Float: Native + Real<Work = Self> + Pod {}

impl Float for f32 {}
impl Float for f64 {}

/// Defines operations that compute each channel from that channel of their sources. The brackets
/// name the parameters, and then the mode if the result depends on it. An arrow gives the [`Operation`]
/// of one that native code has.
macro_rules! channelwise {
    ($(
        $(#[$doc:meta])*
        $name:ident $(<$($type:ident: $bound:ident),*>)? [$($parameter:ident),* $(; $mode:ident)?]
        ($($source:ident: $source_type:ty),*) -> $result:ty $body:block
        $(=> $operation:ident $(($detail:expr))?;)?
    )*) => {$(
        $(#[$doc])*
        pub struct $name $(<$($type),*>(std::marker::PhantomData<($($type,)*)>))?;

        impl $(<$($type: $bound),*>)? $crate::ops::Op for $name $(<$($type),*>)? {
            $(const USES_MODE: bool = !stringify!($mode).is_empty();)?
            const FORM: Option<$crate::ops::Form> = $crate::ops::Form::of(
                [$(Some($crate::ops::Operation::$operation $(($detail))?),)? None][0],
                &[$(size_of::<$source_type>()),*],
                size_of::<$result>(),
            );

            #[inline(always)]
            fn run<const N: usize>(
                operands: &$crate::ops::Operands,
                _mode: $crate::registers::FloatMode,
                registers: &mut $crate::registers::Registers,
            ) {
                let ([$($parameter,)* ..], [$($source,)* ..]) = (operands.parameters, operands.sources);
                $(let $mode = _mode;)?
                $(let $source = registers.read::<$source_type, N>($source);)*
                let results = $crate::registers::each::<$result, N>(
                    #[inline(always)]
                    |_channel| {
                        $(let $source = $source[_channel];)*
                        $body
                    },
                );
                let enabled = registers.enabled(operands.enable);
                registers.write(operands.destination.offset(), enabled, results);
            }
        }
    )*};
}
use channelwise;
