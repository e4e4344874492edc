//! The names in a template. MiniJinja itself looks one up only when it is reached.

use minijinja::machinery::{Token, tokenize};

use super::ENVIRONMENT;
use super::scope::VARIABLES;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Expression,
    Text,
}

/// The variables that a source mentions, if all its filters and tests exist. MiniJinja's own list misses
/// some, such as one that is sliced.
pub fn check(source: &str, syntax: Syntax) -> Result<Vec<&'static str>, String> {
    let tokens = tokenize(source, syntax == Syntax::Expression, ENVIRONMENT.syntax().clone());
    let tokens: Vec<_> = tokens.map_while(Result::ok).map(|(token, _)| token).collect();
    for end in 1..=tokens.len() {
        let (kind, name) = match tokens[..end] {
            [.., Token::Dot, Token::Ident("is"), _] | [.., Token::Ident("not")] => continue,
            [.., Token::Pipe, Token::Ident(name)] => ("filter", name),
            [.., Token::Ident("is"), Token::Ident(name)]
            | [.., Token::Ident("is"), Token::Ident("not"), Token::Ident(name)] => ("test", name),
            _ => continue,
        };
        let exists = ENVIRONMENT.empty_state().perform_test(kind, &[name.into()]);
        if exists.is_ok_and(|exists| !exists) {
            return Err(format!("there is no {kind} named `{name}`"));
        }
    }
    let is_mentioned =
        |name: &&str| tokens.iter().any(|token| matches!(token, Token::Ident(word) if word == name));
    Ok(VARIABLES.into_iter().filter(is_mentioned).collect())
}

/// Whether any template can see a variable or a function of this name.
pub fn is_variable(name: &str) -> bool {
    VARIABLES.contains(&name) || ENVIRONMENT.globals().any(|(global, _)| global == name)
}
