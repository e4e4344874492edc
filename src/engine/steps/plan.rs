//! Works out which calls are to run, and the state and conversation that they will see.

use std::sync::Arc;

use crate::engine::arrival::{Arrival, Input};
use crate::engine::batch::Batch;
use crate::engine::plan::{Plan, Role as BatchRole};
use crate::engine::service::Engine;
use crate::format::{Entry, Message, Role};
use crate::json::Object;
use crate::model::{Content, Refusal, RefusalCode, State};
use crate::registry::Catalog;
use crate::state::Rejected;
use crate::storage::Storage;
use crate::thread::family::{self, Task};
use crate::thread::{Edit, Stored, Tail, Thread};

pub async fn plan(engine: &Engine, arrival: &Arrival, thread: Option<Thread>) -> Result<Box<Batch>, Refusal> {
    let storage = &*engine.storage;
    let (start, tail) = match &thread {
        Some(thread) => Box::pin(start_on_thread(storage, arrival, thread)).await?,
        None => start_without_thread(arrival)?,
    };
    let Arrival { id, submission, registry, mark, .. } = arrival;
    registry.limits.check_calls(tail.calls.len())?;
    let thread_version = thread.as_ref().map(|thread| thread.version);
    let mut plan = Plan {
        start,
        thread_version,
        mark: *mark,
        wants_another_turn: tail.wants_another_turn,
        ..Plan::new(id, submission, tail.calls.into(), tail.format, registry)
    };
    if let Some(thread) = thread.as_ref().filter(|thread| thread.head.parent.is_some()) {
        Box::pin(as_subagent(storage, &mut plan, thread)).await?;
    }
    let mut catalog = plan.catalog(registry).await.with_toolset(plan.toolset.as_ref())?;
    if plan.calls.iter_mut().map(|call| catalog.make_direct(call)).filter(|is_other| *is_other).count() > 0 {
        catalog = Box::pin(plan.catalog(registry)).await.with_toolset(plan.toolset.as_ref())?;
    }
    let catalog = match submission.is_lookup {
        true => catalog.for_a_lookup(),
        false => engine.tailor_for(catalog, &plan, &submission.origin).await,
    };
    plan.calls.iter_mut().for_each(|call| catalog.fit_free_text(call));
    plan.resumes_itself = (plan.calls.iter().filter_map(|call| catalog.find(&call.name)))
        .any(|tool| tool.may_pause() || tool.options.background_after().is_some());
    tracing::debug!(batch = id, calls = plan.calls.len(), thread_version, "planned");
    Ok(Batch::new(plan, catalog, thread))
}

/// Gives a turn on a subagent's thread what it has from its task.
async fn as_subagent(storage: &Storage, plan: &mut Plan, thread: &Thread) -> Result<(), Refusal> {
    const LOOKED_BACK_OVER: usize = 32;
    match family::task_of(storage, &thread.head).await? {
        Task::Open { mut context } => {
            context.append(&mut plan.context);
            plan.context = context;
            let mut last_text = String::new();
            if plan.calls.is_empty() {
                let (stored, _held) = thread.last_messages(storage, LOOKED_BACK_OVER).await?;
                let turns = plan
                    .start
                    .laid_over(stored)
                    .into_iter()
                    .rev()
                    .filter_map(|stored| Some(stored.read().ok()?.turn));
                let mut texts = (turns.filter(|turn| turn.role == Role::Assistant))
                    .map(|turn| Content::Blocks(turn.blocks).text().into_owned());
                last_text = texts.find(|text| !text.trim().is_empty()).unwrap_or_default();
            }
            plan.role = BatchRole::Subagent { last_text };
        }
        Task::Done => {}
        Task::GivenUp => {
            let why = "the task of this subagent was cancelled, or has expired";
            plan.calls.iter_mut().for_each(|call| call.withheld = Some(why.to_owned()));
            plan.role = BatchRole::Dismissed;
        }
    }
    Ok(())
}

fn start_without_thread(arrival: &Arrival) -> Result<(Edit, Tail), Refusal> {
    let Arrival { submission, registry, messages, .. } = arrival;
    let rules = registry.rules();
    let mut draft = rules.draft(State::new());
    draft.apply(submission.request.state.as_slice(), true, |_, _| Ok(())).map_err(
        |rejected| match rejected {
            Rejected::Invalid(reason) => Refusal::invalid(format!("`state`: {reason}.")),
            Rejected::TooLarge(reason) => RefusalCode::TooLarge.because(format!("`state`: {reason}.")),
        },
    )?;
    let mut start = Edit { state: draft.state, ..Edit::default() };
    start.head.agent = rules.speaker(None, &start.state).map(str::to_owned);

    let (entries, last) = match &messages.input {
        Input::Message(message) => (messages.earlier.as_slice(), Some(message)),
        Input::Conversation(entries) => (entries.as_slice(), None),
        Input::Thread => (&[][..], None),
    };
    let earlier = entries
        .iter()
        .filter_map(|entry| if let Entry::Message(message) = entry { Some(message) } else { None });
    // The caller owns this conversation, so it is read for its last calls and not held to a thread's rules.
    let mut tail = Tail::default();
    for &Message { format, ref raw, ref turn } in earlier.chain(last) {
        for reply in &turn.replies {
            tail.calls.answer(reply).into_iter().filter(|_| !reply.is_error).for_each(|(_, mut call)| {
                Catalog::of_config(registry, &submission.caller).make_direct(&mut call);
                start.head.tally.add(&call.name);
            });
        }
        match turn.role {
            Role::Assistant => tail = Tail::of(turn, Some(format)),
            Role::User => start.head.tally.turn.clear(),
            Role::System | Role::Tool => {}
        }
        let position = start.added.len() as u64;
        start.added.push(Stored {
            position,
            format,
            message: Arc::clone(raw),
            id: None,
            agent: None,
            artifacts: Object::new(),
            stop: turn.stop.clone(),
        });
    }
    if tail.format.is_none() {
        return Err(Refusal::invalid("`messages` holds no assistant message."));
    }
    Ok((start, tail))
}

async fn start_on_thread(
    storage: &Storage,
    arrival: &Arrival,
    thread: &Thread,
) -> Result<(Edit, Tail), Refusal> {
    let (submission, messages) = (&arrival.submission, arrival.messages.clone());
    let (mut start, rules) = (Edit::of(thread), arrival.registry.rules());
    if let (true, Input::Message(message)) = (submission.is_lone_call, &messages.input) {
        start.head.tally.start_turn();
        return Ok((start, Tail::of(&message.turn, Some(message.format))));
    }
    if let Some(update) = &submission.request.state {
        start.update(update, false, rules)?;
    }
    start.add_messages(messages.earlier, thread, storage, rules).await?;
    match messages.input {
        Input::Thread if thread.head.next_position == 0 && start.added.is_empty() => {
            return Err(Refusal::invalid(
                "The thread has no messages, so the body needs `message`, `tool_calls` or `messages`.",
            ));
        }
        Input::Thread => {}
        Input::Message(message) if start.head.tail.is_answered() => start.append(message, rules)?,
        // It was posted to the thread first, and is not stored a second time.
        Input::Message(message) if start.head.tail.is_part_of(&message) => {}
        Input::Message(message) => {
            start.add_messages(vec![Entry::Message(message)], thread, storage, rules).await?
        }
        Input::Conversation(entries) => {
            let entries = Box::pin(without_known_start(entries, thread, storage)).await?;
            start.add_messages(entries, thread, storage, rules).await?;
        }
    }
    start.head.agent = rules.speaker(start.head.agent.as_deref(), &start.state).map(str::to_owned);
    // The batch answers every open call, so the plan need not hold them twice.
    let tail = Tail { calls: std::mem::take(&mut start.head.tail.calls), ..start.head.tail };
    Ok((start, tail))
}

/// A client that sends its whole conversation each time, with no ids, must not have it stored twice.
async fn without_known_start(
    mut entries: Vec<Entry>,
    thread: &Thread,
    storage: &Storage,
) -> Result<Vec<Entry>, Refusal> {
    let (first, _) = storage.messages(&thread.key, 0..thread.head.next_position, 1).await?;
    let is_same = |entry: &Entry, stored: &Stored| matches!(entry, Entry::Message(message) if crate::json::same(&message.raw, &stored.message));
    if first
        .first()
        .map(Stored::from_row)
        .transpose()?
        .zip(entries.first())
        .is_some_and(|(stored, entry)| is_same(entry, &stored))
    {
        let (transcript, _held) = thread.transcript(storage).await?;
        if transcript.len() <= entries.len()
            && entries.iter().zip(&transcript).all(|(entry, stored)| is_same(entry, stored))
        {
            entries.drain(..transcript.len());
        }
    }
    Ok(entries)
}
