//! How often each tool was called, how often it failed, and how long it took.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::service::Engine;
use crate::capacity::long_work;
use crate::clock;
use crate::model::Refusal;
use crate::storage::Storage;
use crate::storage::history::{Whose, entries};

const MOST_STEPS: i64 = 200;
/// A model can make up any number of names.
const MOST_TOOLS: usize = 5_000;
const OTHERS: &str = "(others)";
const SLICES_AT_ONCE: usize = 3;

#[derive(Serialize, ToSchema)]
pub struct Statistics {
    /// The most called first.
    tools: Vec<ToolStatistics>,
    since: String,
    until: String,
}

#[derive(Serialize, ToSchema)]
struct ToolStatistics {
    name: String,
    #[serde(flatten)]
    #[schema(inline)]
    figures: Figures,
    /// How many of the errors had each code.
    codes: BTreeMap<String, u64>,
    /// With `step`: the same figures for each step in which it was called, oldest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<Vec<StepStatistics>>,
}

#[derive(Serialize, ToSchema)]
struct StepStatistics {
    /// When the step begins.
    at: String,
    #[serde(flatten)]
    #[schema(inline)]
    figures: Figures,
}

#[derive(Serialize, ToSchema)]
struct Figures {
    calls: u64,
    errors: u64,
    p50_ms: f64,
    p95_ms: f64,
}

#[derive(Default)]
struct Tally {
    codes: BTreeMap<String, u64>,
    /// How many calls took each duration, to three digits.
    durations: Vec<u32>,
}

/// The place of a duration among all those of three digits.
fn place_of(mut micros: u64) -> usize {
    let mut dropped = 0;
    while micros >= 1000 {
        (micros, dropped) = (micros / 10, dropped + 1);
    }
    dropped * 900 + micros as usize
}

fn millis_at(place: usize) -> f64 {
    let dropped = place.saturating_sub(100) / 900;
    (place - dropped * 900) as f64 * 10f64.powi(dropped as i32) / 1000.0
}

impl Tally {
    fn count(&mut self, place: usize, calls: u32) {
        if self.durations.len() <= place {
            self.durations.resize(place + 1, 0);
        }
        self.durations[place] += calls;
    }

    fn absorb(&mut self, other: Self) {
        other.codes.into_iter().for_each(|(code, calls)| *self.codes.entry(code).or_default() += calls);
        other.durations.into_iter().enumerate().rev().for_each(|(place, calls)| self.count(place, calls));
    }

    fn figures(&self) -> Figures {
        let calls: u64 = self.durations.iter().copied().map(u64::from).sum();
        let percentile = |percent: u64| {
            let (rank, mut seen) = ((calls * percent).div_ceil(100), 0);
            let reaches_rank = |count: &u32| {
                seen += u64::from(*count);
                seen >= rank
            };
            self.durations.iter().position(reaches_rank).map_or(0.0, millis_at)
        };
        Figures { calls, errors: self.codes.values().sum(), p50_ms: percentile(50), p95_ms: percentile(95) }
    }
}

fn slot<'a, T: Default>(tools: &'a mut HashMap<String, T>, name: &str) -> &'a mut T {
    let name = if tools.len() < MOST_TOOLS || tools.contains_key(name) { name } else { OTHERS };
    tools.entry(name.to_owned()).or_default()
}

fn add_marks(tools: &mut HashMap<String, Tally>, marks: &str) {
    for (tool, code, durations) in entries(marks) {
        let tally = if let Some(known) = tools.get_mut(tool) { known } else { slot(tools, tool) };
        let calls = durations.map(|micros| tally.count(place_of(micros), 1)).count();
        code.into_iter().for_each(|code| *tally.codes.entry(code.to_owned()).or_default() += calls as u64);
    }
}

impl Engine {
    /// Times are in milliseconds.
    pub async fn statistics(
        &self,
        whose: &Whose,
        time: Range<i64>,
        step: Option<i64>,
    ) -> Result<Statistics, Refusal> {
        let length = (time.end - time.start).max(1);
        if step.is_some_and(|step| step < 1 || length / step > MOST_STEPS) {
            return Err(Refusal::invalid(format!(
                "`step` is too short: there may be at most {MOST_STEPS} steps."
            )));
        }
        // Without steps, slices still let the database and this process work at the same time.
        let (slice, end) = (step.unwrap_or(length / 12 + 1), time.end);
        let tally = |start: i64| async move {
            let (mut tools, [first, last]) =
                (HashMap::new(), [start, end.min(start + slice)].map(Storage::first_batch_id_at));
            self.storage
                .scan_marks(whose, first..last, |marks| {
                    long_work::if_large(marks.len(), || add_marks(&mut tools, marks))
                })
                .await?;
            Ok::<_, Refusal>((start, tools))
        };
        let mut slices =
            stream::iter(time.clone().step_by(slice as usize)).map(tally).buffered(SLICES_AT_ONCE);
        let mut all = HashMap::<_, (Tally, Vec<_>)>::new();
        while let Some((start, tools)) = slices.try_next().await? {
            for (name, tally) in tools {
                let (total, series) = slot(&mut all, &name);
                series.extend(
                    step.map(|_| StepStatistics { at: clock::rfc3339(start), figures: tally.figures() }),
                );
                total.absorb(tally);
            }
        }
        let summary = |(name, (total, series)): (String, (Tally, _))| ToolStatistics {
            name,
            figures: total.figures(),
            codes: total.codes,
            series: step.map(|_| series),
        };
        let mut tools: Vec<_> = all.into_iter().map(summary).collect();
        tools.sort_by(|a, b| b.figures.calls.cmp(&a.figures.calls).then_with(|| a.name.cmp(&b.name)));
        Ok(Statistics { tools, since: clock::rfc3339(time.start), until: clock::rfc3339(time.end) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_within_a_hundredth_of_the_exact_one() {
        let mut rng = fastrand::Rng::with_seed(19);
        for _ in 0..200 {
            let mut micros: Vec<_> = (0..rng.usize(1..300)).map(|_| rng.u64(..) >> rng.u32(30..64)).collect();
            let mut tools = HashMap::new();
            micros.iter().for_each(|micros| add_marks(&mut tools, &format!("|t:= {micros}")));
            micros.sort_unstable();
            let Figures { p50_ms, p95_ms, .. } = tools["t"].figures();
            for (found, percent) in [(p50_ms, 50), (p95_ms, 95)] {
                let exact = micros[(micros.len() * percent).div_ceil(100) - 1] as f64 / 1000.0;
                assert!((exact * 0.99..=exact).contains(&found), "{found} for {exact}");
            }
        }
    }
}
