//! What a failed call tells the model, or whether it fails the batch instead.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::callback::Callback;
use super::frame::{Frame, Uses};
use crate::config_text::{Place, Problem};
use crate::json;
use crate::model::{Call, CallError, Content, ErrorCode};
use crate::script::{Returned, Role, Run, Script, ScriptSettings, Workers};
use crate::template::Template;

#[derive(Clone, JsonSchema)]
#[schemars(untagged)]
pub enum OnErrorSettings {
    Mode(Mode),
    Handler(Handler),
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Report,
    Raise,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// The text for the model: a template that sees `error`.
    message: Option<Template>,
    /// A function of `error` that returns the text.
    script: Option<ScriptSettings>,
    /// The codes or types to report. All others are raised.
    catch: Option<Vec<String>>,
}

/// By hand, since an untagged enum would not say which key is wrong.
impl<'de> Deserialize<'de> for OnErrorSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let read = match Value::deserialize(deserializer)? {
            written @ Value::Object(_) => Handler::deserialize(written).map(Self::Handler),
            written => Mode::deserialize(written).map(Self::Mode),
        };
        read.map_err(de::Error::custom)
    }
}

#[derive(Clone, Default)]
pub struct OnError {
    /// `None` catches everything.
    catch: Option<Vec<String>>,
    wording: Option<Wording>,
}

#[derive(Clone)]
enum Wording {
    Template(Template),
    Script(Script),
}

impl OnError {
    pub async fn compile(settings: &OnErrorSettings, workers: &Workers, at: &Place) -> Result<Self, Problem> {
        let OnErrorSettings::Handler(Handler { message, script, catch }) = settings else {
            return Ok(Self::of_mode(settings));
        };
        let wording = match (message, script) {
            (Some(_), Some(_)) => return Err(at.problem("give either `message` or `script`")),
            (_, Some(script)) => {
                Some(Wording::Script(script.load(Role::ErrorHandler, workers, &at.child("script")).await?))
            }
            (message, _) => message.clone().map(Wording::Template),
        };
        Ok(Self { catch: catch.clone(), wording })
    }

    fn of_mode(settings: &OnErrorSettings) -> Self {
        Self { catch: matches!(settings, OnErrorSettings::Mode(Mode::Raise)).then(Vec::new), wording: None }
    }

    /// A request's override, whose message is plain text and never a template.
    pub fn from_request(written: &Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Plain {
            message: Option<String>,
            catch: Option<Vec<String>>,
        }
        let invalid = |reason| {
            format!("`on_error` takes \"report\", \"raise\" or {{\"message\", \"catch\"}}: {reason}")
        };
        if !written.is_object() {
            return json::typed(written.clone())
                .map(|mode| Self::of_mode(&OnErrorSettings::Mode(mode)))
                .map_err(invalid);
        }
        let Plain { message, catch } = json::typed(written.clone()).map_err(invalid)?;
        Ok(Self { catch, wording: message.map(|text| Wording::Template(Template::Constant(text.into()))) })
    }

    /// The codes and types that `catch` names.
    pub fn caught(&self) -> &[String] {
        self.catch.as_deref().unwrap_or_default()
    }

    pub fn uses_a_file(settings: &OnErrorSettings) -> bool {
        matches!(
            settings,
            OnErrorSettings::Handler(Handler { script: Some(ScriptSettings::File { .. }), .. })
        )
    }
}

/// The content for a failed call, and whether its error is raised. A handler that fails leaves the usual text.
pub async fn describe(frame: Frame<'_>, call: &Call, error: &CallError) -> (Content, bool) {
    let OnError { catch, wording } = frame.batch.on_error().unwrap_or(&frame.tool.on_error);
    let caught = catch
        .as_ref()
        .is_none_or(|names| names.iter().any(|name| name == error.code.as_str() || *name == error.kind));
    let mut described = json::to_value(error);
    described["name"] = error.kind.as_str().into();
    let text = match wording.as_ref().filter(|_| caught) {
        None => Ok(error.text()),
        Some(Wording::Template(template)) => {
            let args = call.args.clone().unwrap_or_default();
            template.render_text(&frame.scope(&args).with(&[("error", &described)])).map_err(CallError::from)
        }
        Some(Wording::Script(script)) => run_script(frame, script, json::into_object(described)).await,
    };
    let mut text = text.unwrap_or_else(|failure| {
        tracing::warn!(
            tool = frame.tool.spec.name,
            code = failure.code.as_str(),
            "its on_error handler failed"
        );
        error.text()
    });
    frame.facts().secrets.mask(&mut text);
    (Content::Text(text), !caught)
}

async fn run_script(frame: Frame<'_>, script: &Script, error: json::Object) -> Result<String, CallError> {
    let uses = Uses::default();
    let (host, facts) = (Callback::new(frame, &uses), frame.facts());
    let run = Run {
        input: &error,
        call_id: frame.root.call_id,
        facts,
        context: &facts.context,
        host: &host,
        next: None,
    };
    let returned =
        tokio::time::timeout(frame.tool.options.time_allowed(), frame.batch.workers().run(script, run)).await;
    match returned.map_err(|_| ErrorCode::Timeout.error("it timed out"))?? {
        Returned::Value(text) if !text.is_null() => Ok(json::as_text(&text).into_owned()),
        _ => Err(ErrorCode::InvalidOutput.error("it returned no text")),
    }
}
