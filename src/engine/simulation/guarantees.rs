//! What `docs/guarantees.md` promises, held against what a scenario left behind.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use super::callers::{self, LAST_WORD, Sent, THREAD};
use super::replica::World;
use crate::engine::answer::{Answer, CallReport};
use crate::engine::answered::Answered;
use crate::json;
use crate::model::{Principal, RefusalCode};
use crate::storage::Storage;
use crate::thread::{Tail, Thread};

fn outcome(call: &CallReport) -> &'static str {
    call.error.as_ref().map_or("success", |error| error.code.as_str())
}

/// Panics at the first broken guarantee. Otherwise counts the batches' statuses and the calls' outcomes.
pub async fn check(world: &World, sent: &[Sent]) -> BTreeMap<String, usize> {
    let [mut answers, mut jobs, mut of_children] = [const { Vec::new() }; 3];
    let (own_thread, mut jobs_on_thread) = (Principal::anonymous().space.thread_key(THREAD), Vec::new());
    for row in callers::batches(world).await {
        let answer = Answered::stored(&row, &world.observer).await.unwrap().into_answer().unwrap();
        if Storage::is_job_id(&row.id) {
            jobs_on_thread.extend(row.thread.map(|_| answer.calls[0].clone()));
            jobs.push(answer);
        } else if row.thread.is_some_and(|thread| thread != own_thread) {
            of_children.push(answer);
        } else {
            answers.push(answer);
        }
    }
    each_call_has_one_result(&answers, sent);
    // A job's result comes last, and so takes the place of the notice in its batch.
    writes_happen_once_and_are_owned_up_to(world, [&answers, &of_children, &jobs].into_iter().flatten());
    jobs_and_tasks_are_what_their_batches_say(&answers, &jobs, &of_children);
    acknowledged_answers_stand(world, &answers, sent).await;
    the_thread_agrees_with_the_ledger(world, &answers, &jobs_on_thread).await;

    let mut seen = BTreeMap::new();
    for answer in &answers {
        for name in answer.calls.iter().map(outcome).chain([answer.status.as_str()]) {
            *seen.entry(name.to_owned()).or_default() += 1;
        }
    }
    let successes = |tool| {
        answers
            .iter()
            .flat_map(|answer| &answer.calls)
            .filter(|call| call.name == tool && call.error.is_none())
            .count()
    };
    seen.extend(["saga", "task"].map(|tool| (tool.to_owned(), successes(tool))));
    seen.insert("job".to_owned(), jobs.len());
    seen
}

fn each_call_has_one_result(answers: &[Answer], sent: &[Sent]) {
    let mut requests = HashSet::new();
    for answer in answers {
        let ids: Vec<_> = answer.calls.iter().map(|call| call.tool_call_id.as_str()).collect();
        let request = sent
            .iter()
            .position(|sent| sent.calls.iter().map(|call| call["id"].as_str().unwrap()).eq(ids.clone()));
        assert!(
            requests.insert(request.expect("results are in request order")),
            "{ids:?} became two batches"
        );
        assert_eq!(answer.messages.len(), ids.len());
    }
}

fn jobs_and_tasks_are_what_their_batches_say(answers: &[Answer], jobs: &[Answer], of_children: &[Answer]) {
    for answer in answers {
        for (call, message) in answer.calls.iter().zip(&answer.messages) {
            let job = jobs.iter().find(|job| job.calls[0].tool_call_id == call.tool_call_id);
            if call.error.is_none() {
                assert_eq!(call.job.as_ref(), job.map(|job| &job.id), "a job was lost, or left behind");
            } else if job.is_some_and(|job| job.calls[0].error.is_none()) {
                assert_eq!(outcome(call), "outcome_unknown", "a job succeeded, and its batch denies it");
            }
            if call.name == "task" && call.error.is_none() {
                assert_eq!(message["content"], LAST_WORD);
                assert!(of_children.iter().any(|answer| answer.calls.is_empty()), "no child has ended");
            }
        }
    }
}

fn writes_happen_once_and_are_owned_up_to<'a>(world: &World, answers: impl Iterator<Item = &'a Answer>) {
    let writes = world.upstream.writes.lock().clone();
    assert_eq!(*world.upstream.trespasses.lock(), [""; 0], "a replaced replica started these calls");
    let calls: HashMap<_, _> =
        answers.flat_map(|answer| &answer.calls).map(|call| (&call.tool_call_id, call)).collect();
    let mut tags = HashSet::new();
    for write in &writes {
        assert!(tags.insert(&write.tag), "{write:?} was repeated");
        let call = calls.get(&write.call).unwrap_or_else(|| panic!("no batch owns up to {write:?}"));
        let owns_up = match &call.error {
            None => true,
            Some(_) if outcome(call) == "outcome_unknown" => true,
            Some(error) if call.name.starts_with("saga") => error.message.contains(&write.tool),
            Some(error) => call.name == "flaky" && !error.retryable,
        };
        assert!(owns_up, "{write:?} landed, and its call says {:?}", call.error);
    }
    for call in calls.values().filter(|call| {
        outcome(call) == "success" && ["pay", "wire", "scarce", "export"].contains(&&*call.name)
    }) {
        assert!(tags.contains(&call.tool_call_id), "{} succeeded without writing", call.tool_call_id);
    }
    for call in calls.values().filter(|call| call.error.is_none() && call.name.starts_with("saga")) {
        let wrote = |part| tags.contains(&format!("{}{part}", call.tool_call_id));
        assert!(wrote("a") && wrote("c"), "{} succeeded without a write", call.tool_call_id);
    }
    assert!(writes.iter().filter(|write| write.tool == "refund").count() <= 1, "`once` allowed two effects");
    assert!(
        writes.iter().filter(|write| write.tool == "scarce" && write.is_on_thread).count() <= 1,
        "a cap was passed"
    );
}

async fn acknowledged_answers_stand(world: &World, answers: &[Answer], sent: &[Sent]) {
    for (sent, acknowledged) in sent.iter().filter_map(|sent| Some((sent, sent.acknowledged.as_ref()?))) {
        let given: Answer = json::parse_trusted(acknowledged).unwrap();
        match answers.iter().find(|answer| answer.id == given.id) {
            Some(stored) => assert_eq!(json::to_string(stored), json::to_string(&given)),
            None => assert!(!sent.has_key() && given.thread.is_none(), "an acknowledged batch was lost"),
        }
        // One of the two may have crashed, or be without storage still.
        for replica in world.replicas.iter().filter(|_| sent.has_key()) {
            match tokio::time::timeout(Duration::from_secs(1), replica.execute(sent.submission())).await {
                Ok(Ok(replay)) => assert_eq!(&replay.into_json(), acknowledged, "a retry got another answer"),
                Ok(Err(refusal)) => assert_eq!(refusal.code, RefusalCode::StorageUnavailable),
                Err(_) => {}
            }
        }
    }
}

async fn the_thread_agrees_with_the_ledger(world: &World, answers: &[Answer], jobs: &[CallReport]) {
    let thread = Thread::load(&world.observer, &Principal::anonymous().space, THREAD).await.unwrap();
    assert_eq!(thread.open_batch, None, "the thread is still held");
    let mut committed: Vec<_> =
        answers.iter().filter_map(|answer| Some((answer.thread.as_ref()?.version, answer))).collect();
    committed.sort_by_key(|(version, _)| *version);
    assert!(committed.windows(2).all(|pair| pair[0].0 < pair[1].0), "two batches share a version");
    let updates_by_jobs = jobs.iter().filter(|job| job.update.is_some()).count();
    assert_eq!(
        committed.len() + updates_by_jobs,
        thread.version as usize,
        "each batch or job is one version"
    );

    let ((transcript, _), mut tail) = (thread.transcript(&world.observer).await.unwrap(), Tail::default());
    transcript.iter().for_each(|stored| tail.advance(&stored.read().unwrap()).unwrap());
    assert!(tail.is_answered(), "the transcript ends in a call with no result");
    let results = transcript.iter().filter(|stored| stored.read().unwrap().turn.calls.is_empty());
    assert!(
        results.map(|stored| &stored.message).eq(committed.iter().flat_map(|(_, answer)| &answer.messages))
    );

    let updates = committed
        .iter()
        .flat_map(|(_, answer)| &answer.calls)
        .chain(jobs)
        .filter_map(|call| call.update.as_ref());
    let paid: u64 = updates.filter_map(|update| update["paid"].as_u64()).sum();
    assert_eq!(thread.state.get("paid").and_then(|paid| paid.as_u64()).unwrap_or(0), paid);
}
