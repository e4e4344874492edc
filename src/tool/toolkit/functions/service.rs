//! The `functions` toolkit: functions in a service of the user's own, behind an `http` source.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio_util::io::StreamReader;

use super::conversation::{Lost, converse};
use super::frames::{Answer, FromHost, Line, Reply, ToHost};
use super::{Description, Function, describe};
use crate::capacity::memory;
use crate::config_text::{Place, Problem};
use crate::model::{CallError, Effect, ErrorCode, Outcome};
use crate::source::http::{HttpSource, Post};
use crate::tool::toolkit::{Kit, Wanted};
use crate::tool::{Body, Built, Invocation, Resources};

/// The same on every request about one call, so that a balancer can keep them together.
const CALL_HEADER: &str = "toolyard-call";
const TRIES_WITHOUT_A_PAUSE: usize = 32;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceToolkit {
    /// An `http` source, whose `base_url` is where the functions are served.
    source: String,
}

struct InService {
    source: Arc<HttpSource>,
    function: Function,
}

impl ServiceToolkit {
    pub async fn build(&self, resources: &Resources, wanted: &Wanted, at: &Place) -> Result<Kit, Problem> {
        let source = resources.sources.http(&self.source, &at.child("source"))?;
        if source.login().is_some_and(|login| login.is_per_user()) {
            return Err(at.child("source").problem(
                "functions are listed for all users at once, so their source cannot have `oauth.user`",
            ));
        }
        let question = ToHost::Describe(&describe(Value::Null)).to_line("describe");
        let refusal = match source.description(question, wanted.patience).await {
            Some(Ok(answer)) => match FromHost::parse(answer.as_bytes()) {
                Ok(FromHost::Result(description)) => {
                    let build = |function| {
                        Built::new(InService { source: Arc::clone(&source), function }, Effect::Write)
                    };
                    return Description::read(description, at)?.kit(build, at);
                }
                Ok(FromHost::Error(error)) => CallError::described_by(&error).message,
                _ => "its answer is not in the protocol of functions".to_owned(),
            },
            Some(Err(error)) if error.code == ErrorCode::ToolError => error.message,
            _ => return Ok(Kit::pending(&self.source)),
        };
        let reason = format!(
            "the source `{}` would not list its functions ({refusal}). Check its `base_url`, and that its `headers` send the key as `Authorization: Bearer ...`",
            self.source
        );
        Ok(Kit { skipped: vec![reason], ..Kit::pending(&self.source) })
    }
}

fn lines_of(response: reqwest::Response, longest: u64) -> impl Stream<Item = Line> {
    let reader = StreamReader::new(Box::pin(response.bytes_stream().map_err(std::io::Error::other)));
    stream::unfold(reader, move |mut reader| async move {
        Some((Line::read(&mut reader, longest).await?, reader))
    })
}

impl InService {
    async fn attempt(&self, call: &Invocation<'_>) -> Result<Outcome, Lost> {
        let id = uuid::Uuid::now_v7().simple().to_string();
        let body = ToHost::call(&self.function, call).to_line(&id);
        let sent = async {
            let _held =
                memory::hold(body.len()).map_err(|exhausted| CallError::from(exhausted).not_applied())?;
            let mut headers = self.source.headers_for(&call.scope())?;
            headers.push((CALL_HEADER.to_owned(), id.clone()));
            let place = self.source.take_place().await;
            let post = Post { headers: &headers, body: body.into(), writes: call.effect == Effect::Write };
            Ok::<_, CallError>((self.source.post(post).await?, headers, place))
        };
        let (response, headers, _place) = match sent.await {
            Ok(sent) => sent,
            Err(error) => {
                let is_down = matches!(error.code, ErrorCode::Unavailable | ErrorCode::OutcomeUnknown);
                if let Some(replay) = call.host.replay().filter(|replay| is_down && replay.has_begun()) {
                    replay.wait_for_program().await;
                }
                return Ok(Err(error));
            }
        };
        let mut lines = Box::pin(lines_of(response, Line::longest(&call.facts.limits)).fuse());
        let ended = converse(&mut lines, |reply| self.deliver(reply, &id, &headers), &|_| None, call).await;
        // The connection serves another call only if this response has been read to its end.
        let _ = tokio::time::timeout(LONGEST_PAUSE, lines.next()).await;
        ended
    }

    /// Only the replica that runs the call takes its reply. Another answers 421, and a new connection may find the right
    /// one. A reply that arrives twice counts once, so this goes on until the call ends.
    async fn deliver(&self, reply: Reply, id: &str, headers: &[(String, String)]) {
        let number = reply.number.clone();
        let (mut body, mut headers) = (Bytes::from(ToHost::Reply(reply).to_line(id)), headers.to_vec());
        for tries in 0.. {
            let post = Post { headers: &headers, body: body.clone(), writes: false };
            match self.source.post_for_any_status(post).await.map(|response| response.status()) {
                Ok(status) if status.is_success() => return,
                Ok(StatusCode::PAYLOAD_TOO_LARGE) => {
                    let error = ErrorCode::TooLarge
                        .error("The service, or a proxy before it, would not take so large an answer.");
                    body = ToHost::Reply(Reply { number: number.clone(), answer: Answer::Error(error) })
                        .to_line(id)
                        .into();
                }
                _ => {}
            }
            match tries {
                0 => headers.push(("connection".to_owned(), "close".to_owned())),
                TRIES_WITHOUT_A_PAUSE.. => tokio::time::sleep(LONGEST_PAUSE.mul_f64(fastrand::f64())).await,
                _ => {}
            }
        }
    }
}

#[async_trait]
impl Body for InService {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        for _ in 0..2 {
            match self.attempt(call).await {
                Ok(outcome) => return outcome,
                Err(Lost) if call.host.start_over() => {}
                Err(Lost) => return Err(CallError::outcome_unknown()),
            }
        }
        if let Some(replay) = call.host.replay() {
            replay.wait_for_program().await;
        }
        Err(ErrorCode::Unavailable
            .error(format!("The service that runs `{}` broke off its answer.", call.name)))
    }
}
