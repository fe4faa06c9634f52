//! Chooses the line of source at which to show a finding.

use std::path::{Path, PathBuf};

use zemock_report::Finding;

pub struct Place {
    /// Relative to the root of the source tree, or absolute if it is outside.
    pub file: PathBuf,
    pub line: u32,
}

impl Place {
    /// The first in the source tree, or else the first. A kernel's own line may be in a header of SYCL's.
    pub fn of(finding: &Finding, root: &Path) -> Option<Self> {
        let made_at = finding.allocation.iter().flat_map(|allocation| &allocation.made_at);
        // A frame is `function (file:line)`. Either may hold brackets.
        let frames = finding.stack.iter().chain(made_at).filter_map(|frame| {
            let frame = frame.strip_suffix(')')?;
            Some(&frame[frame.rfind(" (/").or_else(|| frame.rfind(" ("))? + 2..])
        });
        let texts = finding.source.as_deref().into_iter().chain(frames);
        texts.filter_map(|text| Self::parse(text, root)).min_by_key(|it| it.file.is_absolute())
    }

    /// From `file:line`. A compiler gives the line 0 to code that has none.
    fn parse(text: &str, root: &Path) -> Option<Self> {
        let (file, line) = text.rsplit_once(':')?;
        let line = line.parse().ok().filter(|&line| line > 0)?;
        Some(Self { file: relative(&root.join(file), root), line })
    }
}

/// `path` as seen from `root`, if it is inside. It need not exist on this machine.
pub fn relative(path: &Path, root: &Path) -> PathBuf {
    let path = path.canonicalize().unwrap_or_else(|_| path.components().collect());
    path.strip_prefix(root).unwrap_or(&path).into()
}
