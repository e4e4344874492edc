//! One template or expression, and where it runs.

use minijinja::machinery::{self, Token};
use minijinja::{Environment, ErrorKind, Value as Jinja};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bounds::{self, CappedText};
use super::environment::{self, ENVIRONMENT, FUEL};
use super::error::{RenderError, describe};
use super::names::{self, Syntax};
use super::{Scope, convert};
use crate::helper;
use crate::json;
use crate::model::CallError;

const NAME: &str = "template";

pub struct Compiled {
    pub source: String,
    /// The dotted names that it reads, such as `args.id`.
    pub reads: Vec<String>,
    syntax: Syntax,
    /// The variables that it mentions.
    roots: Vec<&'static str>,
    program: Program,
}

enum Program {
    Expression(minijinja::Expression<'static, 'static>),
    Text(Box<Environment<'static>>),
    /// A helper compiles it for each run, since even compiling works out constants of any size.
    Isolated,
}

/// What is wanted of an expression.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Wanted {
    Value,
    Truth,
}

impl Compiled {
    pub fn new(source: &str, syntax: Syntax) -> Result<Self, String> {
        let tokens = machinery::tokenize(source, syntax == Syntax::Expression, ENVIRONMENT.syntax().clone());
        let (tokens, spans): (Vec<Token>, Vec<_>) = tokens.map_while(Result::ok).unzip();
        bounds::check_depth(&tokens)?;
        let covered = names::cover_missing_parents(source, &tokens, &spans);
        let (program, reads) = match syntax {
            Syntax::Expression if bounds::needs_isolation(&tokens) => {
                machinery::parse_expr(source).map(|_| (Program::Isolated, Default::default()))
            }
            _ if bounds::needs_isolation(&tokens) => {
                machinery::parse(source, NAME, ENVIRONMENT.syntax().clone())
                    .map(|_| (Program::Isolated, Default::default()))
            }
            Syntax::Expression => ENVIRONMENT.compile_expression_owned(covered).map(|expression| {
                let reads = expression.undeclared_variables(true);
                (Program::Expression(expression), reads)
            }),
            Syntax::Text | Syntax::Path => {
                let mut environment =
                    if syntax == Syntax::Path { environment::for_paths() } else { ENVIRONMENT.clone() };
                let added = environment.add_template_owned(NAME, covered);
                let reads = added.and_then(|()| {
                    environment.get_template(NAME).map(|template| template.undeclared_variables(true))
                });
                reads.map(|reads| (Program::Text(environment.into()), reads))
            }
        }
        .map_err(|error| describe(&error))?;
        let mut reads = Vec::from_iter(reads);
        reads.sort();
        Ok(Self { source: source.to_owned(), reads, syntax, roots: names::check(&tokens)?, program })
    }

    pub fn run(&self, scope: &Scope, wanted: Wanted) -> Result<Value, RenderError> {
        let variables = scope.variables(&self.roots);
        let explained = |result: Result<Value, minijinja::Error>| {
            result.map_err(|error| self.explain(&error, &variables, scope))
        };
        match &self.program {
            Program::Expression(expression) => explained(evaluate(expression, &variables, wanted)),
            Program::Text(environment) => match render(environment, &variables, scope) {
                Err(error) if is_out_of_fuel(&error) && environment.fuel() < Some(FUEL) => {
                    bounds::in_turn(scope, async {
                        let mut environment = environment.clone();
                        environment.set_fuel(Some(FUEL));
                        explained(render(&environment, &variables, scope))
                    })
                }
                rendered => explained(rendered),
            },
            Program::Isolated => {
                let variables = json::into_object(json::to_value(&variables));
                let job =
                    IsolatedTemplate { source: self.source.clone(), syntax: self.syntax, wanted, variables };
                bounds::in_turn(scope, async {
                    helper::ask("template", &job)
                        .await
                        .map_err(|error| RenderError::Stopped(CallError::from(error)))?
                })
            }
        }
    }

    fn explain(&self, error: &minijinja::Error, variables: &Jinja, scope: &Scope) -> RenderError {
        let is_missing = |name: &&String| {
            let found = name.split('.').try_fold(variables.clone(), |value, step| value.get_attr(step).ok());
            found.is_none_or(|value| value.is_undefined())
        };
        match error.kind() {
            ErrorKind::UndefinedError => RenderError::Undefined(
                self.reads.iter().find(is_missing).cloned().unwrap_or_else(|| self.source.trim().to_owned()),
            ),
            ErrorKind::WriteFailure => RenderError::Stopped(scope.limits().result_too_large()),
            _ if is_out_of_fuel(error) => {
                RenderError::Failed(format!("it ran out of fuel: the limit is {FUEL} steps"))
            }
            _ => RenderError::Failed(describe(error)),
        }
    }
}

fn is_out_of_fuel(error: &minijinja::Error) -> bool {
    let mut causes =
        std::iter::successors(Some(error), |error| std::error::Error::source(*error)?.downcast_ref());
    causes.any(|cause| cause.kind() == ErrorKind::OutOfFuel)
}

fn evaluate(
    expression: &minijinja::Expression,
    variables: &Jinja,
    wanted: Wanted,
) -> Result<Value, minijinja::Error> {
    match (expression.eval(variables.clone())?, wanted) {
        (value, Wanted::Truth) => convert::defined(&value).map(|value| value.is_true().into()),
        // An `if` with no `else` gives the one undefined value that may be tested.
        (nothing, Wanted::Value) if nothing.is_undefined() => ENVIRONMENT
            .compile_expression("not nothing")?
            .eval(minijinja::context!(nothing))
            .map(|_| Value::Null),
        (value, Wanted::Value) => convert::to_json(&value),
    }
}

fn render(environment: &Environment, variables: &Jinja, scope: &Scope) -> Result<Value, minijinja::Error> {
    let mut text = CappedText { bytes: Vec::new(), cap: scope.largest_output() };
    environment.get_template(NAME)?.render_captured_to(variables.clone(), &mut text)?;
    Ok(String::from_utf8(text.bytes).unwrap_or_default().into())
}

/// A helper's job.
#[derive(Serialize, Deserialize)]
pub struct IsolatedTemplate {
    source: String,
    syntax: Syntax,
    wanted: Wanted,
    variables: json::Object,
}

impl IsolatedTemplate {
    pub fn run(&self) -> Result<Value, RenderError> {
        let mut compiled = Compiled::new(&self.source, self.syntax).map_err(RenderError::Failed)?;
        if let Program::Text(environment) = &mut compiled.program {
            environment.set_fuel(Some(FUEL));
        }
        let variables: Vec<_> = self.variables.iter().map(|(name, value)| (name.as_str(), value)).collect();
        compiled.run(&Scope::default().with(&variables), self.wanted)
    }
}
