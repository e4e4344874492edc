use std::process::ExitCode;

use super::small::say;
use crate::access::Access;
use crate::app::{self, Error};
use crate::config::Config;

pub async fn run(mut config: Config) -> Result<ExitCode, Error> {
    let access = Access::new(&config.auth, &config.server, None);
    config.problems.keep(access);
    let storage = app::open_storage(&mut config)?;
    let registry = app::compile(&mut config, &storage, None, app::COMMAND_PATIENCE).await?;
    let advice = registry.advice(&config.definitions, config.auth.has_several_tenants());
    let late = registry.tools.by_name.iter().filter_map(|(name, tool)| {
        tool.arguments
            .check_schema()
            .err()
            .map(|reason| format!("the tool `{name}` will refuse every call: {reason}"))
    });
    let warnings: Vec<_> = registry.tools.warnings.iter().cloned().chain(late).collect();
    warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    advice.iter().for_each(|advice| say(format_args!("advice: {advice}")));
    say(format_args!(
        "The config is valid: {} tools, {} warnings, {} pieces of advice.",
        registry.tools.by_name.len(),
        warnings.len(),
        advice.len()
    ));
    Ok(ExitCode::SUCCESS)
}
