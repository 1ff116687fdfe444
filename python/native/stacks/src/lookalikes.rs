//! Stand-in mappings for processes that were gone before they could be read.
//!
//! Such processes mostly come in crowds, as in a shell script or a build, and one run of a
//! program is laid out like another. So one that was caught can speak for the rest.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::cfi::RuleCache;
use crate::event::{Layout, Sample};
use crate::mappings::Mappings;
use crate::stack::Stack;
use crate::unwind::unwind;

const MAX_PROGRAMS: usize = 128;

/// The fullest mappings seen of each program, the oldest first.
#[derive(Default)]
pub struct Lookalikes(VecDeque<(Layout, Arc<Mappings>)>);

impl Lookalikes {
    pub fn remember(&mut self, layout: Layout, mappings: &Arc<Mappings>) {
        if let Some(index) = self.position(&layout) {
            if self.0[index].1.code_pages > mappings.code_pages {
                return;
            }
            self.0.remove(index);
        } else if self.0.len() == MAX_PROGRAMS {
            self.0.pop_front();
        }
        self.0.push_back((layout, mappings.clone()));
    }

    pub fn forget(&mut self, layout: &Layout) {
        if let Some(index) = self.position(layout) {
            self.0.remove(index);
        }
    }

    pub fn knows(&self, layout: &Layout) -> bool {
        self.position(layout).is_some()
    }

    /// The guess is trusted only if every frame lands in code and the walk reaches the root.
    pub fn unwind(&self, sample: &Sample<'_>, cache: &mut RuleCache) -> Option<Stack> {
        let layout = &sample.header.layout;
        let (known, mappings) = &self.0[self.position(layout)?];
        Some(unwind(sample, Some(&mappings.moved(known, layout)), cache)).filter(Stack::is_complete)
    }

    fn position(&self, layout: &Layout) -> Option<usize> {
        let program = |it: &Layout| {
            (
                it.exe_inode,
                it.image.end_code.wrapping_sub(it.image.start_code),
            )
        };
        self.0
            .iter()
            .position(|(known, _)| program(known) == program(layout))
    }
}
