//! `toolyard test`: each tool's examples, run against the real sources and throw-away storage.

use std::process::ExitCode;
use std::sync::Arc;

use super::small::{exit_code, say};
use crate::app::{self, Error};
use crate::config::Config;
use crate::config_text::Placed;
use crate::engine::{BatchRequest, Engine, Origin, Submission};
use crate::model::{Example, Principal, Refusal};
use crate::policy::Audience;
use crate::storage::StorageSettings;
use crate::{json, text};

pub async fn run(mut config: Config, only: &[String]) -> Result<ExitCode, Error> {
    let scratch = tempfile::tempdir()?;
    let url = format!("sqlite://{}", scratch.path().join("storage.db").display());
    config.storage =
        Placed { value: StorageSettings { url, ..StorageSettings::default() }, ..Placed::default() };
    let definitions = &mut config.definitions;
    let toolkits = definitions.toolkits.values_mut().flat_map(|toolkit| {
        toolkit.value.selection.overrides.values_mut().chain([&mut toolkit.value.options])
    });
    // An example shows what the tool does once it runs, so nobody is asked and nothing is hidden.
    // Nor does one example use up a limit for the next.
    for options in definitions
        .tools
        .values_mut()
        .map(|tool| &mut tool.value)
        .chain(toolkits)
        .chain([&mut definitions.defaults.value])
    {
        (options.approval, options.hidden) = (None, None);
        (options.rate_limit, options.throttle, options.once) = (None, None, None);
    }
    let engine = app::start(&mut config, app::COMMAND_PATIENCE).await?;
    let registry = engine.registry();
    if let Some(stranger) = only.iter().find(|name| !registry.tools.by_name.contains_key(*name)) {
        return Err(format!(
            "there is no tool `{stranger}`. {}",
            text::suggest(stranger, registry.tools.by_name.keys().map(String::as_str))
        )
        .into());
    }

    let (mut passed, mut failed) = (0, 0);
    for (name, tool) in
        registry.tools.by_name.iter().filter(|(name, _)| only.is_empty() || only.contains(name))
    {
        for example in tool.options.examples.iter().flatten() {
            let args = json::to_string(&example.args);
            match try_example(&engine, name, example).await.unwrap_or_else(|refusal| Some(refusal.detail)) {
                None => (passed += 1, say(format_args!("ok   {name} {args}"))),
                Some(reason) => (
                    failed += 1,
                    say(format_args!("FAIL {name} {args}\n     {}", reason.replace('\n', "\n     "))),
                ),
            };
        }
    }
    say(format_args!("{passed} passed, {failed} failed"));
    Ok(exit_code(failed == 0))
}

/// What was wrong, if anything.
async fn try_example(engine: &Arc<Engine>, name: &str, example: &Example) -> Result<Option<String>, Refusal> {
    let (caller, thread) = (Arc::new(Principal::anonymous()), format!("example-{}", uuid::Uuid::now_v7()));
    let call = BatchRequest::one_call(name, example.args.clone().into());
    let request =
        BatchRequest { state: Some(example.state.clone()), context: Some(example.context.clone()), ..call };
    let answered = engine
        .execute(Submission {
            scope: Some(thread.clone()),
            audience: Audience::Nobody,
            ..Submission::new(Arc::clone(&caller), request, Origin::default())
        })
        .await;
    engine.erase_files(&caller, &thread).await?;
    let (report, content) = answered?.into_answer()?.take_only_call().ok_or_else(Refusal::internal)?;

    let result = report.result.unwrap_or_default();
    Ok(match (report.error, example.error, &example.result) {
        (Some(error), Some(expected), _) if error.code == expected => None,
        (Some(error), expected, _) => Some(format!(
            "expected {}, got {}: {}",
            expected.map_or("success", |code| code.as_str()),
            error.code.as_str(),
            error.message
        )),
        (None, Some(expected), _) => Some(format!("expected {}, got the result {result}", expected.as_str())),
        (None, None, Some(expected))
            if !json::same(expected, &result) && expected.as_str() != Some(&content.text()) =>
        {
            Some(format!("expected {expected}, got {result}"))
        }
        (None, None, _) => None,
    })
}
