//! MiniJinja templates and expressions, compiled when the config is read.

mod convert;
mod names;
mod scope;
mod tree;

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, ErrorKind, UndefinedBehavior};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

pub use names::is_variable;
pub use scope::Scope;
pub use tree::Template;

use self::names::Syntax;
use crate::model::{CallError, ErrorCode};

/// Enough for any template that formats a result; a runaway loop stops within milliseconds.
const FUEL: u64 = 2_000_000;

/// Everything but RFC 3986's unreserved characters.
pub const URL_COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    // Debug info would print the values in scope, secrets among them, with every error.
    environment.set_debug(false);
    if let Ok(syntax) = SyntaxConfig::builder().keep_trailing_newline(true).build() {
        environment.set_syntax(syntax);
    }
    environment.set_formatter(|out, _, value| Ok(out.write_str(&convert::to_output(value)?)?));
    environment.add_filter("string", |value: &minijinja::Value| convert::to_text(value));
    environment.add_filter("step", convert::step);
    environment.add_filter("join", convert::join);
    environment.add_filter("tojson", convert::to_json_text);
    environment
});

/// A template that could not be rendered.
#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("`{0}` is undefined")]
    Undefined(String),
    #[error("{0}")]
    Failed(String),
}

impl From<RenderError> for CallError {
    fn from(error: RenderError) -> Self {
        match &error {
            RenderError::Undefined(name) if name.starts_with("context.") => {
                ErrorCode::Denied.error(format!("This tool needs `{name}`, which the caller did not supply."))
            }
            RenderError::Undefined(name) if name.starts_with("thread.") => {
                ErrorCode::Denied.error("This tool can only be used on a thread.")
            }
            _ => ErrorCode::ToolError
                .error(format!("The tool's template failed: {error}."))
                .typed("TemplateError"),
        }
    }
}

/// A bare expression, as under `when`, `that` and `expr`.
#[derive(Clone)]
pub struct Expression(Arc<Compiled<minijinja::Expression<'static, 'static>>>);

/// A template whose value is always text.
#[derive(Clone)]
pub struct Text(Arc<Compiled<Environment<'static>>>);

struct Compiled<T> {
    program: T,
    source: String,
    /// The dotted names that it reads, such as `args.id`.
    reads: Vec<String>,
    /// The variables that it mentions.
    roots: Vec<&'static str>,
}

impl<T> Compiled<T> {
    fn new(
        program: T,
        source: &str,
        syntax: Syntax,
        reads: impl IntoIterator<Item = String>,
    ) -> Result<Arc<Self>, String> {
        let mut reads: Vec<_> = reads.into_iter().collect();
        reads.sort();
        Ok(Arc::new(Self { program, source: source.to_owned(), reads, roots: names::check(source, syntax)? }))
    }

    fn run<R>(
        &self,
        scope: &Scope,
        run: impl FnOnce(&T, minijinja::Value) -> Result<R, minijinja::Error>,
    ) -> Result<R, RenderError> {
        let variables = scope.variables(&self.roots);
        run(&self.program, variables.clone()).map_err(|error| {
            if error.kind() != ErrorKind::UndefinedError {
                return RenderError::Failed(describe(&error));
            }
            let is_missing = |name: &&String| {
                let found =
                    name.split('.').try_fold(variables.clone(), |value, step| value.get_attr(step).ok());
                found.is_none_or(|value| value.is_undefined())
            };
            let culprit = self.reads.iter().find(is_missing);
            RenderError::Undefined(culprit.cloned().unwrap_or_else(|| self.source.trim().to_owned()))
        })
    }
}

fn describe(error: &minijinja::Error) -> String {
    match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    }
}

impl Expression {
    pub fn compile(source: &str) -> Result<Self, String> {
        let covered = names::cover_missing_parents(source, Syntax::Expression);
        let program = ENVIRONMENT.compile_expression_owned(covered).map_err(|error| {
            let hint =
                if source.contains("{{") { ". This key takes a bare expression, without {{ }}" } else { "" };
            format!("{}{hint}", describe(&error))
        })?;
        let reads = program.undeclared_variables(true);
        Compiled::new(program, source, Syntax::Expression, reads).map(Self)
    }

    /// The dotted names that it reads.
    pub fn reads(&self) -> &[String] {
        &self.0.reads
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<Value, RenderError> {
        self.0.run(scope, |program, variables| match program.eval(variables)? {
            // An `if` with no `else` gives the one undefined value that may be tested.
            nothing if nothing.is_undefined() => ENVIRONMENT
                .compile_expression("not nothing")?
                .eval(minijinja::context!(nothing))
                .map(|_| Value::Null),
            value => convert::to_json(&value),
        })
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, RenderError> {
        self.0
            .run(scope, |program, variables| convert::defined(&program.eval(variables)?).map(|v| v.is_true()))
    }
}

impl Text {
    const NAME: &str = "template";

    pub fn compile(source: &str) -> Result<Self, String> {
        Self::compile_in(ENVIRONMENT.clone(), source)
    }

    /// A template for a URL's path: each value is percent-encoded, unless marked `safe`.
    pub fn compile_path(source: &str) -> Result<Self, String> {
        let mut environment = ENVIRONMENT.clone();
        environment.set_formatter(|out, _, value| {
            let text = convert::to_output(value)?;
            let escaped = utf8_percent_encode(&text, URL_COMPONENT);
            Ok(if value.is_safe() { out.write_str(&text) } else { write!(out, "{escaped}") }?)
        });
        Self::compile_in(environment, source)
    }

    fn compile_in(mut environment: Environment<'static>, source: &str) -> Result<Self, String> {
        environment
            .add_template_owned(Self::NAME, names::cover_missing_parents(source, Syntax::Text))
            .map_err(|error| describe(&error))?;
        let reads = environment
            .get_template(Self::NAME)
            .map_err(|error| describe(&error))?
            .undeclared_variables(true);
        Compiled::new(environment, source, Syntax::Text, reads).map(Self)
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    pub fn render(&self, scope: &Scope) -> Result<String, RenderError> {
        self.0.run(scope, |environment, variables| environment.get_template(Self::NAME)?.render(variables))
    }
}

macro_rules! compiled_from_a_string {
    ($($type:ident),*) => {$(
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::compile(&String::deserialize(deserializer)?).map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string"})
            }
        }
    )*};
}

compiled_from_a_string!(Expression, Text);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json;
    use crate::model::{Facts, Principal};

    fn render(template: Value, args: Value) -> Result<Value, CallError> {
        let [state, context] = [json!({"n": 2}), json!({"plan": "pro"})].map(json::into_object);
        let facts = Facts { state, context, ..Facts::outside_a_batch(Principal::anonymous().into()) };
        let args = json::into_object(args);
        Ok(Template::compile(&template).unwrap().render(&Scope::call(&facts, "c1", "tool", &args))?)
    }

    #[test]
    fn a_lone_expression_keeps_its_type_and_text_prints_as_json() {
        let args = json!({"ok": true, "none": null, "list": [1, "é"], "id": u64::MAX});
        let template = json!({
            "kept": ["{{ args.list }}", "{{ args.id }}", "{{ state.n + 1 }}\n"],
            "text": "{{ args.ok }} {{ args.none }} {{ args.list }} {{ call.name }}",
        });
        let expected = json!({"kept": [[1, "é"], u64::MAX, 3], "text": "true null [1,\"é\"] tool"});
        assert_eq!(render(template, args).unwrap(), expected);
    }

    #[test]
    fn a_sliced_variable_is_in_scope() {
        assert_eq!(render(json!("{{ args.list[-2:] }}"), json!({"list": [1, 2, 3]})).unwrap(), json!([2, 3]));
    }

    #[test]
    fn a_filter_or_a_test_must_exist_even_where_it_is_not_reached() {
        let compile = |source: &str| Template::compile(&json!(source)).err();
        assert_eq!(compile("{{ args.a | uper }}").unwrap(), "there is no filter named `uper`");
        assert_eq!(
            compile("{% if false %}{{ 1 is not od }}{% endif %}").unwrap(),
            "there is no test named `od`"
        );
        for harmless in [
            "a | b {{ 'c | d' | upper }}",
            "{% raw %}{{ a | b }}{% endraw %}",
            "{{ args.is and 1 is not none }}",
            "{{ 1 is in [1] }}",
        ] {
            assert_eq!(compile(harmless), None);
        }
    }

    #[test]
    fn data_is_never_a_template() {
        let args = json!({"text": "{{ context.plan }}"});
        assert_eq!(render(json!("<{{ args.text }}>"), args).unwrap(), "<{{ context.plan }}>");
    }

    #[test]
    fn an_undefined_name_is_an_error_unless_it_has_a_default() {
        assert_eq!(render(json!("{{ args.x | default(1) }}"), json!({})).unwrap(), 1);
        for template in ["{{ args.x }}", "a {{ args.x }}", "{{ [args.x] }}", "{{ args.x > 1 }}"] {
            assert!(
                render(json!(template), json!({})).unwrap_err().message.contains("`args.x` is undefined")
            );
        }
        for template in ["{{ args.a | default(1) }} {{ context.user }}", "{{ thread.id }}"] {
            assert_eq!(render(json!(template), json!({})).unwrap_err().code, ErrorCode::Denied);
        }
    }

    #[test]
    fn a_default_covers_a_missing_parent() {
        let args = json!({"user": {"tags": ["é"]}, "none": null});
        for (expression, expected) in [
            ("args.a.b.c | default(1)", json!(1)),
            ("args.none.b[0] | default(args.x['y'] | d(2))", json!(2)),
            ("'é' ~ args.user.tags[0] | default('x')", json!("éé")),
            (
                "[args.a.b is defined, args.user.tags is not defined, 1 in [1] | default([])]",
                json!([false, false, true]),
            ),
        ] {
            assert_eq!(render(json!(format!("{{{{ {expression} }}}}")), args.clone()).unwrap(), expected);
        }
        assert_eq!(render(json!("é {{ context.user.name | default('you') }}."), args).unwrap(), "é you.");
    }

    #[test]
    fn an_if_with_no_else_gives_nothing() {
        let template = json!(["{{ args.n }} item{{ 's' if args.n != 1 }}", "{{ 'a' if false }}"]);
        assert_eq!(render(template, json!({"n": 1})).unwrap(), json!(["1 item", null]));
    }

    #[test]
    fn an_integer_that_cannot_be_exact_is_an_error() {
        assert!(render(json!("{{ args.id * 4 }}"), json!({"id": u64::MAX})).is_err());
    }
}
