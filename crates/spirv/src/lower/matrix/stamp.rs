//! Notices when the bytes of a matrix have gone somewhere without their [shadow](super::shadow).
//!
//! A program can move those bytes in more ways than the shadow can follow: through a buffer of
//! another type, through global memory, or as integers. So whatever may change a matrix writes a new
//! serial number, a *stamp*, both to its bytes and to the first word of their shadow. A matrix whose
//! two stamps differ when it is used has lost its values.
//!
//! That only sets a flag, and the work-item traps as it ends. A branch at each use would make every
//! loop around it divergent.

use zemock_ir::ops::{Func, Width};
use zemock_ir::{Align, Terminator, TrapCode, Value};

use crate::error::Result;
use crate::lower::Lowering;
use crate::types::Type;

pub const STAMP_BYTES: u64 = 8;
/// The top bits of every stamp. Bytes without them, as after a `memset`, count as the stamp zero.
const TAG: u64 = 0x1b_57a3;
const TAG_SHIFT: u64 = 40;

/// The addresses of two private variables.
#[derive(Clone, Copy)]
pub struct Stamps {
    latest: Value,
    has_lost_matrix: Value,
}

/// The addresses of a matrix's bytes, and of their shadow.
#[derive(Clone, Copy)]
pub struct StoredMatrix {
    pub bytes: Value,
    pub shadow: Value,
}

impl Lowering<'_> {
    fn stamps(&mut self) -> Stamps {
        let stamps = self.shadows.stamps.unwrap_or_else(|| {
            self.in_entry(|this| {
                let mut variable = |width: Width, first| {
                    let address = this.f.private(width.bytes());
                    let first = this.f.constant(width, first);
                    this.f.store_aligned(address, first);
                    address
                };
                Stamps {
                    latest: variable(Width::W64, TAG << TAG_SHIFT),
                    has_lost_matrix: variable(Width::W8, 0),
                }
            })
        });
        *self.shadows.stamps.insert(stamps)
    }

    /// Gives the stamp zero to the matrices of a new variable, whose memory may hold old stamps.
    pub(super) fn clear_stamps(&mut self, ty: &Type, variable: Value) -> Result<()> {
        self.f.charge(ty.cost()? as usize)?;
        let zero = self.f.constant(Width::W64, 0);
        ty.visit(0, &mut |offset, part| {
            if part.has_matrix {
                let bytes = self.f.offset(variable, offset);
                let shadow = self.shadow_of(bytes)?;
                self.write_stamp(StoredMatrix { bytes, shadow }, zero);
            }
            Ok(())
        })
    }

    /// Gives a matrix a new stamp, and returns that.
    pub(super) fn renew_stamp(&mut self, matrix: StoredMatrix) -> Value {
        let latest = self.stamps().latest;
        let previous = self.f.load(latest, Width::W64, Width::W64.into());
        let stamp = self.f.offset(previous, 1);
        self.f.store_aligned(latest, stamp);
        self.write_stamp(matrix, stamp);
        stamp
    }

    fn write_stamp(&mut self, StoredMatrix { bytes, shadow }: StoredMatrix, stamp: Value) {
        self.f.store(bytes, stamp, Align::BYTE);
        self.f.store(shadow, stamp, Align::BYTE);
    }

    pub(super) fn check_stamp(&mut self, StoredMatrix { bytes, shadow }: StoredMatrix) {
        let (flag, f) = (self.stamps().has_lost_matrix, &mut self.f);
        let [found, expected] = [bytes, shadow].map(|it| f.load(it, Width::W64, Align::BYTE));
        let (tag, zero) =
            (f.with_constant(Func::LShr, found, TAG_SHIFT), f.constant(Width::W64, 0));
        let is_stamp = f.compare_constant(Func::Eq, tag, TAG);
        let found = f.select(is_stamp, found, zero);
        let is_lost = f.compare(Func::Ne, found, expected);
        let had_lost = f.load(flag, Width::W8, Align::BYTE);
        let has_lost = f.apply(Func::Or, [had_lost, is_lost]);
        f.store_aligned(flag, has_lost);
    }

    /// Goes at the end of a kernel.
    pub fn trap_if_matrix_was_lost(&mut self) {
        let Some(stamps) = self.shadows.stamps else { return };
        let has_lost = self.f.load(stamps.has_lost_matrix, Width::W8, Align::BYTE);
        let trap = self.f.block();
        self.f[trap].terminator = Terminator::Trap(TrapCode::LostMatrix);
        self.f.branch_if(has_lost, trap.into());
    }
}
