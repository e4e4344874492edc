//! What `local` does to every tool: its calls are reported, and a stub may take the place of its body.

use std::sync::Arc;

use super::draft::Draft;
use crate::config_text::{Placed, Problems};
use crate::tool::Built;
use crate::tool::toolkit::Parent;

/// With `some_are_lost`, a stub may be for a tool that failed to compile.
pub fn attach(
    parent: &Placed<Arc<Parent>>,
    drafts: &mut [Draft],
    some_are_lost: bool,
    problems: &mut Problems,
) {
    drafts.iter_mut().for_each(|draft| draft.witness = Some(parent.witness()));
    for name in &parent.stubs {
        let Some(draft) = drafts.iter_mut().find(|draft| draft.name == *name) else {
            if !some_are_lost {
                let known = drafts.iter().map(|draft| draft.name.as_str());
                problems.push(parent.at.child("stubs").dangling("tool", name, known));
            }
            continue;
        };
        // With no other body, the `content` template is the body.
        draft.options.content.take_if(|_| draft.built.is_none());
        let native = draft.built.as_ref().and_then(|built| built.native);
        let (effect, reach) = (draft.own_effect(), draft.built.take().and_then(|built| built.reach));
        draft.built = Some(Built { reach, native, ..Built::around(parent.stub(name), effect) });
    }
}
