use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::branch::Halt;
use super::frame::Frame;
use super::journal::{Entry, Journal};
use super::wait::{Awaited, Ending, Resolution, Wait};
use super::{Tool, inject, require};
use crate::json::{self, Object, SharedObject};
use crate::model::{CallError, Content, ErrorCode, Facts};
use crate::template::{Expression, Scope, Text};
use crate::text;
use crate::units::Period;

#[derive(Clone, JsonSchema)]
#[schemars(untagged)]
pub enum ApprovalSettings {
    Always(bool),
    Conditional(Condition),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// A person is asked only when this is true.
    when: Option<Expression>,
    /// What the person is shown beside the arguments.
    summary: Option<Text>,
    /// After this long the call is rejected; 24h unless given.
    expires: Option<Period>,
}

impl<'de> Deserialize<'de> for ApprovalSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(always) => Ok(Self::Always(always)),
            written @ Value::Object(_) => {
                Condition::deserialize(written).map(Self::Conditional).map_err(de::Error::custom)
            }
            _ => Err(de::Error::custom("expected true, or {when, summary, expires}")),
        }
    }
}

impl ApprovalSettings {
    pub fn may_ask(&self) -> bool {
        !matches!(self, Self::Always(false))
    }
}

/// The path of a branch's own approval.
pub fn path_in(branch: &str) -> String {
    format!("{branch}/approval")
}

/// What the edit of the approval at this path came to, once it has been let through.
pub fn edited_args<'a>(journal: &'a Journal, path: &str) -> Option<&'a Object> {
    if let Entry::Args(args) = journal.get(&format!("{path}/ran"))? { Some(args) } else { None }
}

/// Why a tool would refuse edited arguments. What it would say of those that were `shown` too is no fault of the edit.
pub fn check_edit(
    tool: &Tool,
    facts: &Facts,
    call_id: &str,
    shown: &Object,
    edited: &Object,
) -> Result<(), String> {
    let check = |args: &Object| {
        let mut args = args.clone().into();
        inject::drop_from(&mut args, tool);
        let args = tool
            .arguments
            .complete(tool.arguments.repair(args, &mut Vec::new()))
            .map_err(|complaints| complaints.join("; "))?;
        require::check(tool, &Scope::call(facts, call_id, &tool.spec.name, &args))
            .map_err(|error| error.message)
    };
    check(edited).or_else(|reason| if check(shown).as_ref() == Err(&reason) { Ok(()) } else { Err(reason) })
}

/// The request for approval that an earlier run of this call made.
pub fn earlier_request(frame: Frame) -> Option<Wait> {
    let journal = frame.path.map(|_| frame.journal()).filter(|journal| !journal.is_empty())?;
    journal.wait(&path_in(frame.branch.path)).cloned()
}

/// Arguments as the tool gets them, or else as they are if it refuses them.
fn completed(edited: &Object, tool: &Tool) -> Result<SharedObject, SharedObject> {
    let mut edited = edited.clone().into();
    inject::drop_from(&mut edited, tool);
    tool.arguments.complete(tool.arguments.repair(edited.clone(), &mut Vec::new())).map_err(|_| edited)
}

/// A person edits the arguments as they were shown. What they left masked is to be what the code gave.
pub fn unmasked(frame: Frame, edited: Object, given: Object) -> Object {
    fn restore(edited: &mut Value, shown: &Value, given: &Value) {
        match edited {
            _ if edited == shown => *edited = given.clone(),
            Value::Object(members) => {
                members.iter_mut().for_each(|(key, member)| restore(member, &shown[key], &given[key]));
            }
            Value::Array(items) => {
                (0..).zip(items).for_each(|(at, item)| restore(item, &shown[at], &given[at]))
            }
            _ => {}
        }
    }
    let mut edited = edited.into();
    restore(&mut edited, &frame.shown(&given).into(), &given.into());
    json::into_object(edited)
}

/// Otherwise the model would believe that its own arguments ran, or those that its code gave.
pub fn tell_of_edits(frame: Frame, content: &mut Content) {
    let journal = frame.journal();
    for (path, wait) in (!journal.is_empty()).then(|| journal.waits()).into_iter().flatten() {
        let (Some(Ending { resolution: Resolution::Edited(edited), .. }), is_own) =
            (wait.ended.as_deref(), path == path_in(""))
        else {
            continue;
        };
        let Some(tool) = is_own.then_some(frame.tool).or_else(|| frame.batch.tool(&wait.name)) else {
            continue;
        };
        let (Ok(args) | Err(args)) = completed(edited, tool);
        let mut shown = text::excerpt(&json::to_string(&args), frame.tool.options.max_chars()).into_owned();
        frame.facts().secrets.mask(&mut shown);
        let which = if is_own { "this call".to_owned() } else { format!("a call to `{}`", wait.name) };
        content.add_note(&format!("A person edited {which}. Its arguments were {shown}"));
    }
}

/// Whether a call would come to wait for a person, if no interceptor changed it. Nothing runs.
pub fn would_ask(tool: &Tool, facts: &Facts, call_id: &str, args: &Object) -> bool {
    let Ok(args) = completed(args, tool) else { return false };
    let scope = Scope::call(facts, call_id, &tool.spec.name, &args).within(tool.options.time_allowed());
    require::check(tool, &scope).is_ok() && matches!(must_ask(tool, &scope), Ok(Some(_)))
}

/// The terms on which a person is asked about this call, if one must be.
fn must_ask<'a>(tool: &'a Tool, scope: &Scope) -> Result<Option<&'a Condition>, CallError> {
    const ALWAYS: &Condition = &Condition { when: None, summary: None, expires: None };
    Ok(match &tool.options.approval {
        None | Some(ApprovalSettings::Always(false)) => None,
        Some(ApprovalSettings::Always(true)) => Some(ALWAYS),
        Some(ApprovalSettings::Conditional(Condition { when: Some(when), .. })) if !when.holds(scope)? => {
            None
        }
        Some(ApprovalSettings::Conditional(condition)) => Some(condition),
    })
}

pub async fn gate(frame: Frame<'_>, args: &SharedObject) -> Result<(), CallError> {
    let tool = frame.tool;
    if let Some(Wait { args: shown, ended, .. }) = earlier_request(frame) {
        let is_unchanged = match ended.map(|ending| ending.resolution) {
            None => frame.branch.halt(Halt::Suspended).await,
            Some(Resolution::Approved) => json::same(&shown.into(), &frame.shown(args).into()),
            Some(Resolution::Edited(edited)) => {
                let (Ok(edited) | Err(edited)) = completed(&edited, tool);
                let is_same = json::same(&frame.shown(&edited).into(), &frame.shown(args).into());
                if is_same {
                    let mut ran = args.as_value().clone();
                    frame.facts().secrets.mask_value(&mut ran);
                    frame.journal().put(
                        &format!("{}/ran", path_in(frame.branch.path)),
                        Entry::Args(json::into_object(ran)),
                    );
                }
                is_same
            }
            Some(Resolution::Answered(_) | Resolution::Failed(_)) => false,
        };
        return is_unchanged.then_some(()).ok_or_else(|| {
            ErrorCode::Rejected.error("The call would have run with other arguments than were approved.")
        });
    }
    // A call that was let through is not stopped halfway because its config has changed.
    if !tool.spec.approval || frame.recall("attempt").is_some() {
        return Ok(());
    }
    let Some(terms) = must_ask(tool, &frame.scope(args))? else { return Ok(()) };
    let awaits = Awaited::Approval {
        summary: terms.summary.as_ref().and_then(|summary| summarise(frame, summary, args)),
    };
    let wait =
        frame.new_wait(args, awaits, terms.expires.map_or(tool.options.expires_in(), |period| period.0))?;
    frame.journal().put(&path_in(frame.branch.path), Entry::Wait(wait));
    frame.branch.halt(Halt::Suspended).await
}

/// A summary that fails is left out, and the person still has the arguments to go by.
fn summarise(frame: Frame, summary: &Text, args: &Object) -> Option<String> {
    let rendered = summary.render(&frame.scope(args));
    let mut text = rendered
        .inspect_err(|_| tracing::warn!(tool = frame.tool.spec.name, "its `approval.summary` failed"))
        .ok()?;
    frame.facts().secrets.mask(&mut text);
    Some(text::excerpt(text.trim_end(), frame.tool.options.max_chars()).into_owned())
}
