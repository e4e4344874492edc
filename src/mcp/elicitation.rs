//! A call that waits, as forms for an MCP client to fill in. Between rounds it is a waiting batch like any other.

use std::sync::Arc;
use std::time::Duration;

use rmcp::ErrorData;
use rmcp::model::{CallToolRequestParams, ElicitationSchema, InputRequiredResult, InputResponses};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Client, refused};
use crate::engine::{Answer, Engine, Pending, PendingKind, Replies, Reply};
use crate::json::{self, Sorted};
use crate::model::{Key, RefusalCode};
use crate::policy::Resolution;
use crate::storage::BatchStatus;

/// A client accepts a link when it opens it, which is before its user has consented. After this long it is asked again.
const TIME_TO_LOG_IN: Duration = Duration::from_secs(45);

/// What a client gives back as `requestState`: the batch, the waits that were put to it, and a check of both.
///
/// The check ties the state to its call. It is no credential: the client may end only what it could over REST.
pub struct Round {
    batch: String,
    asked: Vec<String>,
}

impl Round {
    fn check(text: &str, client: &Client, call: &CallToolRequestParams) -> String {
        let args = json::to_vec(&Sorted::Object(call.arguments.as_ref().unwrap_or(&Default::default())));
        Key::of([text.as_bytes(), &client.principal.key().0, call.name.as_bytes(), &args]).to_string()
    }

    fn write(&self, client: &Client, call: &CallToolRequestParams) -> String {
        let text = format!("{}.{}", self.batch, self.asked.join("."));
        format!("{text}.{}", Self::check(&text, client, call))
    }

    pub fn read(state: &str, client: &Client, call: &CallToolRequestParams) -> Result<Self, ErrorData> {
        let text = state.rsplit_once('.').filter(|(text, check)| *check == Self::check(text, client, call));
        let (batch, asked) = text.and_then(|(text, _)| text.split_once('.')).ok_or_else(|| {
            ErrorData::invalid_params("`requestState` is not one that this server gave for this call.", None)
        })?;
        Ok(Self { batch: batch.to_owned(), asked: asked.split('.').map(str::to_owned).collect() })
    }

    /// For responses that come with a call's first request. They can answer its questions, and approve nothing unseen.
    pub fn ahead_of_asking(answer: &Answer) -> Self {
        let questions = answer.pending.iter().filter(|pending| pending.kind == PendingKind::Input);
        Self { batch: answer.id.clone(), asked: questions.map(|pending| pending.id.clone()).collect() }
    }

    /// Gives the batch as it is after the responses, and why they were not taken if they were not.
    pub async fn respond(
        &self,
        engine: &Arc<Engine>,
        client: &Client,
        responses: &InputResponses,
    ) -> Result<(Answer, Option<String>), ErrorData> {
        let (caller, registry) = (&client.principal, engine.registry());
        let as_it_is = async { Ok(engine.current_batch(&caller.space, &self.batch).await?.into_answer()?) };
        let answer: Answer = as_it_is.await.map_err(refused)?;
        let (mut all, mut is_logging_in) = (Vec::new(), false);
        for (key, pending) in keyed(&answer.pending).filter(|(_, pending)| self.asked.contains(&pending.id)) {
            let is_decision = pending.kind == PendingKind::Approval;
            if pending.kind == PendingKind::Authorization {
                match responses.get(key).map(|response| response["action"] == "accept") {
                    Some(false) => {
                        let cancelled =
                            engine.cancel(&caller.space, &self.batch, client.origin.clone()).await;
                        return Ok((
                            cancelled.and_then(|answered| Ok(answered.into_answer()?)).map_err(refused)?,
                            None,
                        ));
                    }
                    accepted => is_logging_in |= accepted.is_some(),
                }
            } else if let Some(response) =
                responses.get(key).filter(|_| !is_decision || client.may_approve(&registry))
            {
                all.push(Reply::to(pending.id.clone(), is_decision, resolution(pending, key, response)?));
            }
        }
        if is_logging_in && all.is_empty() {
            let known = answer.pending.iter().map(|pending| pending.id.clone()).collect();
            let news = engine.await_news(&caller.space, &self.batch, Some(known), TIME_TO_LOG_IN).await;
            let news = news.and_then(|answered| Ok(answered.into_answer()?)).map_err(refused)?;
            if news.status != BatchStatus::Running {
                return Ok((news, None));
            }
        }
        let mut secrets = client.context.clone().unwrap_or_default();
        secrets.retain(|key, _| registry.secret_keys.contains(key));
        match engine
            .reply(
                Arc::clone(caller),
                &self.batch,
                Replies { all, secrets, checks_edits: false },
                client.origin.clone(),
            )
            .await
        {
            Err(refusal) if refusal.code == RefusalCode::InvalidRequest => {
                let reason =
                    refusal.detail.rsplit_once("schema: ").map_or(&*refusal.detail, |(_, reason)| reason);
                Ok((answer, Some(reason.to_owned())))
            }
            replied => Ok((replied.and_then(|answered| Ok(answered.into_answer()?)).map_err(refused)?, None)),
        }
    }
}

/// A form goes under its author's `key`, unless it has none or shares it.
fn keyed(pending: &[Pending]) -> impl Iterator<Item = (&str, &Pending)> {
    let is_unique =
        |key: &&String| pending.iter().filter(|other| other.key.as_ref() == Some(key)).count() == 1;
    pending
        .iter()
        .map(move |entry| (entry.key.as_ref().filter(is_unique).unwrap_or(&entry.id).as_str(), entry))
}

pub fn ask(
    answer: &Answer,
    complaint: Option<&str>,
    takes_urls: bool,
    client: &Client,
    call: &CallToolRequestParams,
) -> Result<InputRequiredResult, ErrorData> {
    let request = |(key, pending): (&str, &Pending)| {
        let params = match (&pending.source, &pending.url) {
            (Some(source), Some(url)) => login_request(&pending.name, source, url, takes_urls),
            _ => form_request(pending, complaint),
        };
        Ok((key.to_owned(), json::typed(json!({"method": "elicitation/create", "params": params}))?))
    };
    let requests = keyed(&answer.pending).map(request).collect::<Result<_, String>>();
    let round = Round {
        batch: answer.id.clone(),
        asked: answer.pending.iter().map(|pending| pending.id.clone()).collect(),
    };
    let requests = requests.map_err(|reason| ErrorData::internal_error(reason, None))?;
    Ok(InputRequiredResult::new(Some(requests), Some(round.write(client, call))))
}

fn login_request(tool: &str, source: &str, url: &str, takes_urls: bool) -> Value {
    let message = format!("`{tool}` needs you to log in to {source}.");
    match takes_urls {
        true => json!({"mode": "url", "message": message, "url": url, "elicitationId": Key::of([url])}),
        false => {
            let message = format!("{message} Open this link, and then accept: {url}");
            json!({"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": {}}})
        }
    }
}

fn form_request(pending: &Pending, complaint: Option<&str>) -> Value {
    let message = pending.message.clone().unwrap_or_else(|| {
        let asked = format!("Allow `{}` with {}?", pending.name, json::to_string(&pending.args));
        pending.summary.as_ref().map_or(asked.clone(), |summary| format!("{summary}\n\n{asked}"))
    });
    let message =
        complaint.map_or(message.clone(), |reason| format!("{message}\n\nThat answer did not fit: {reason}"));
    json!({"mode": "form", "message": message, "requestedSchema": Form::of(pending).1})
}

/// A form is an object of plain fields, so any other answer is asked for in a field named `value`.
enum Form {
    Whole,
    OneValue,
    JsonText,
}

impl Form {
    fn of(pending: &Pending) -> (Self, Value) {
        let fits = |schema: &Value| ElicitationSchema::deserialize(schema).is_ok();
        let one_field =
            |field: Value| json!({"type": "object", "properties": {"value": field}, "required": ["value"]});
        let Some(schema) = &pending.schema else {
            return match pending.kind {
                PendingKind::Approval => (Self::Whole, json!({"type": "object", "properties": {}})),
                _ => (Self::OneValue, one_field(json!({"type": "string", "title": "Answer"}))),
            };
        };
        let mut whole = schema.clone();
        if whole["type"] == "object" {
            // A field that is only `required` is text.
            for name in json::items(&schema["required"]).iter().filter_map(Value::as_str) {
                if whole["properties"][name].is_null() {
                    whole["properties"][name] = json!({"type": "string"});
                }
            }
        }
        if fits(&whole) {
            return (Self::Whole, whole);
        }
        let mut field = schema.clone();
        if field["type"].is_null() && json::items(&field["enum"]).first().is_some_and(Value::is_string) {
            field["type"] = "string".into();
        }
        match one_field(field) {
            form if fits(&form) => (Self::OneValue, form),
            _ => (
                Self::JsonText,
                one_field(json!({"type": "string", "description": format!("JSON that fits {schema}")})),
            ),
        }
    }
}

fn resolution(pending: &Pending, key: &str, response: &Value) -> Result<Resolution, ErrorData> {
    let (is_approval, content) = (pending.kind == PendingKind::Approval, &response["content"]);
    Ok(match response["action"].as_str() {
        Some("accept") if is_approval => Resolution::Approved,
        Some("accept") => Resolution::Answered(match Form::of(pending).0 {
            Form::Whole if content.is_null() => json!({}),
            Form::Whole => content.clone(),
            Form::OneValue => content["value"].clone(),
            Form::JsonText => json::parse_exact(&json::as_text(&content["value"])),
        }),
        Some("decline" | "cancel") if is_approval => Resolution::rejected("A person rejected this call."),
        Some("decline" | "cancel") => Resolution::rejected("The person declined to answer."),
        _ => {
            let reason = format!("`inputResponses.{key}` needs an `action`: accept, decline or cancel.");
            return Err(ErrorData::invalid_params(reason, None));
        }
    })
}
