use std::ops::Range;

use axum::Json;
use axum::extract::State;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::engine::{CallEntry, CallFilter, CallStatus, Statistics};
use crate::http::Shared;
use crate::http::caller::{Caller, ExecuteOrApprove, InQuery, Users};
use crate::model::{ErrorCode, Refusal};
use crate::paging::{self, Paging};
use crate::storage::Storage;
use crate::units::Period;
use crate::{clock, text};

const DAY: i64 = 24 * 3600 * 1000;

pub fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list)).routes(routes!(statistics))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Times {
    /// A time as in RFC 3339, a date, or a period before now such as `24h`. Without an offset it is in UTC.
    since: Option<String>,
    /// The same. A batch that began at this very time is left out.
    until: Option<String>,
}

fn moment(name: &str, written: &str, now: i64) -> Result<i64, Refusal> {
    // An offset's `+` that nobody escaped arrives as a space.
    let mended = written
        .rsplit_once(' ')
        .filter(|(time, _)| time.contains(':'))
        .map(|(time, offset)| format!("{time}+{offset}"));
    let as_time = Pieces::parse(mended.as_deref().unwrap_or(written)).ok().and_then(|pieces| {
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        offset.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default())).ok()
    });
    let ago = || written.parse().ok().map(|Period(ago)| now - ago.as_millis() as i64);
    as_time.map(|time| time.as_millisecond()).or_else(ago).ok_or_else(|| {
        let written = text::excerpt(written, 80);
        Refusal::invalid(format!("`{name}` must be a time such as 2026-03-01T10:00:00Z, a date, or a period such as 24h, not `{written}`."))
    })
}

impl Times {
    /// `length` is for where there is no `since`.
    fn range(&self, length: i64) -> Result<Range<i64>, Refusal> {
        // Another replica's clock may be ahead.
        let now = clock::now();
        let [since, until] = [("since", &self.since), ("until", &self.until)]
            .map(|(name, written)| written.as_ref().map(|written| moment(name, written, now)).transpose());
        match (since?, until?) {
            (Some(since), Some(until)) if since > until => Err(Refusal::invalid("`since` is after `until`.")),
            (since, until) => Ok(since.unwrap_or(until.unwrap_or(now) - length)..until.unwrap_or(now + 1000)),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    tool: Option<String>,
    status: Option<CallStatus>,
    /// An error's code.
    code: Option<ErrorCode>,
    /// A thread's id.
    thread: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct CallList {
    calls: Vec<CallEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// List the calls in the ledger
#[utoipa::path(get, path = "/v1/calls", tag = "Calls", operation_id = "calls.list", params(Filter, Times, Users, Paging), responses((status = 200, description = "Newest first.", body = CallList)))]
async fn list(
    State(service): State<Shared>,
    caller: Caller<ExecuteOrApprove>,
    InQuery(Filter { tool, status, code, thread }): InQuery<Filter>,
    InQuery(times): InQuery<Times>,
    InQuery(users): InQuery<Users>,
    InQuery(paging): InQuery<Paging>,
) -> Result<Json<CallList>, Refusal> {
    let whose = caller.whose(users, thread.as_deref())?;
    let before = paging.position::<(String, usize)>()?;
    if before.as_ref().is_some_and(|(id, _)| !Storage::is_batch_id(id)) {
        return Err(paging::foreign_cursor());
    }
    let filter = CallFilter { whose, tool, status, code, time: times.range(clock::now())? };
    let (calls, more) = service.engine.calls(&filter, before, paging.limit_or(100)?).await?;
    Ok(Json(CallList {
        next_cursor: calls.last().filter(|_| more).map(|last| paging::cursor(&last.position())),
        calls,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Steps {
    /// A period such as `1h`, for a `series` of at most 200 steps.
    step: Option<String>,
}

/// Count each tool's calls and errors, and its latency
///
/// It covers a day unless `since` is given.
#[utoipa::path(get, path = "/v1/calls/stats", tag = "Calls", operation_id = "calls.stats", params(Times, Steps, Users), responses((status = 200, description = "Of the calls that have finished.", body = Statistics)))]
async fn statistics(
    State(service): State<Shared>,
    caller: Caller<ExecuteOrApprove>,
    InQuery(times): InQuery<Times>,
    InQuery(Steps { step }): InQuery<Steps>,
    InQuery(users): InQuery<Users>,
) -> Result<Json<Statistics>, Refusal> {
    let step = step
        .map(|step| step.parse())
        .transpose()
        .map_err(|reason| Refusal::invalid(format!("`step`: {reason}.")))?;
    let step = step.map(|Period(step)| step.as_millis() as i64);
    service.engine.statistics(&caller.whose(users, None)?, times.range(DAY)?, step).await.map(Json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_time_a_date_or_a_period_ago() {
        let noon = moment("since", "2026-03-01T12:00:00Z", 0).unwrap();
        for written in ["2026-03-01T13:00:00+01:00", "2026-03-01T13:00:00 01:00", "2026-03-01 12:00", "2h"] {
            assert_eq!(moment("since", written, noon + 2 * 3600 * 1000).unwrap(), noon, "{written}");
        }
        assert_eq!(moment("since", "2026-03-01", 0).unwrap(), noon - DAY / 2);
        assert!(
            ["yesterday", "", "2026-13-01", "17"].iter().all(|written| moment("since", written, 0).is_err())
        );
    }
}
