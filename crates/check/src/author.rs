//! Whose code a module is, and the habits of libraries' kernels, which their users cannot mend.

use zemock_exec::{Access, Fault, Space};
use zemock_runtime::observer::{CommandInfo, CommandKind, ModuleInfo};

use crate::stack::Stack;

/// Anyone can give a kernel any name, so this goes by the library that created the module.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Author {
    #[default]
    Application,
    OneMkl,
    OneDnn,
    /// The tensors of dpnp and dpctl.
    Dpnp,
}

impl Author {
    /// The calling thread is creating this module.
    pub fn note(module: &ModuleInfo) {
        let author = match Stack::here().caller() {
            Some(file) if file.starts_with("libmkl_") => Self::OneMkl,
            Some(file) if file.starts_with("libdnnl.") => Self::OneDnn,
            Some(file) if file.starts_with("_tensor_impl.") => Self::Dpnp,
            _ => return,
        };
        module.attachments.get_or_init(|| author);
    }

    /// None if the command is no kernel.
    pub fn of(command: &CommandInfo) -> Option<Self> {
        let CommandKind::Kernel { module, .. } = &command.kind else { return None };
        Some(*module.attachments.get())
    }

    /// oneMKL's Cholesky and `asum` add up local memory that they have not written.
    pub fn counts_on_cleared_variables(self) -> bool {
        self == Self::OneMkl
    }

    /// Whether a fault is one of the author's habits, which do no harm on a card. Any other may come
    /// of a size that the user has got wrong.
    pub fn excuses(self, fault: &Fault) -> bool {
        match (self, fault) {
            (_, Fault::At { fault, .. }) => self.excuses(fault),
            // Their generated code, which works on cards, goes beyond the documented rules.
            (Self::OneMkl | Self::OneDnn, Fault::BlockRestriction { .. }) => true,
            // Groups that share a sum take turns in a way that the checks do not follow.
            (Self::OneDnn, Fault::Race(_)) => true,
            // Their matrix kernels load a step beyond their buffers, and drop the values.
            (Self::OneMkl | Self::OneDnn, Fault::Memory { is_read_ahead, .. }) => *is_read_ahead,
            // Its Cholesky keeps values just beyond its local array.
            (Self::OneMkl, Fault::Variable { space, .. }) => *space == Space::Local,
            // Its kernels count on lockstep, and their idle work-items read what others write.
            (Self::OneMkl, Fault::Race(_) | Fault::SubGroup { .. }) => true,
            // In indexing by a mask, idle work-items read beyond a local array.
            (Self::Dpnp, Fault::Variable { space: Space::Local, access, .. }) => {
                *access == Access::Read
            }
            _ => false,
        }
    }
}
