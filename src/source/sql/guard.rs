//! What a read-only transaction would still let an untrusted query do.
//!
//! This is no test of whether a query writes: the database decides that.

use super::lexer::{Dialect, Kind, Token, tokens};
use crate::model::{CallError, ErrorCode};

const QUERIES: [&str; 9] = ["select", "with", "values", "table", "explain", "show", "describe", "desc", "("];

/// Functions that act outside the transaction, read the server's files, or run SQL from a string.
const POSTGRES_FUNCTIONS: &str = "set_config pg_notify pg_terminate_backend pg_cancel_backend pg_reload_conf \
    pg_rotate_logfile pg_promote pg_switch_wal pg_export_snapshot pg_stat_file pg_log_backend_memory_contexts \
    lo_create lo_creat lo_import lo_export lo_open lo_close lo_get lo_put lo_unlink lo_truncate lo_truncate64 \
    lo_from_bytea loread lowrite ts_stat ts_rewrite connectby xpath_table setseed";
const POSTGRES_PREFIXES: &str = "pg_advisory_ pg_try_advisory_ query_to_xml cursor_to_xml dblink crosstab pg_read_ \
    pg_ls_ pg_file_ pg_logical_ pg_replication_origin_ pg_create_ pg_drop_ pg_copy_ pg_backup_ pg_wal_replay_ \
    pg_stat_reset pg_stat_statements_reset";
const MYSQL_FUNCTIONS: &str = "load_file get_lock sys_exec sys_eval";

/// Gives the query without its closing semicolon.
pub fn check(query: &str, dialect: Dialect) -> Result<&str, CallError> {
    check_with(query, dialect, false)
}

pub fn check_with(query: &str, dialect: Dialect, has_parameters: bool) -> Result<&str, CallError> {
    let deny = |reason: &str| {
        Err(ErrorCode::Denied.error(format!(
            "{reason} Only one read-only query (SELECT, WITH, VALUES or EXPLAIN) is allowed."
        )))
    };
    let tokens = tokens(query, dialect);
    let Some(last) = tokens.iter().rposition(|token| !token.is(";")) else {
        return Err(ErrorCode::InvalidArguments.error("The query is empty."));
    };
    let tokens = &tokens[..=last];
    if tokens.iter().any(|token| token.is(";")) {
        return deny("This holds more than one statement.");
    }
    let is_pragma = dialect == Dialect::Sqlite && tokens[0].is("pragma");
    if !is_pragma && !QUERIES.iter().any(|keyword| tokens[0].is(keyword)) {
        return deny(&format!(
            "A statement cannot start with `{}`.",
            crate::text::excerpt(tokens[0].text, 30)
        ));
    }
    // Postgres has `?` as an operator. Elsewhere, an unbound placeholder would silently be NULL.
    let is_placeholder = |token: &Token| token.is("$") || (dialect != Dialect::Postgres && token.is("?"));
    if tokens.iter().any(|token| {
        is_placeholder(token)
            || (dialect == Dialect::Sqlite && !has_parameters && token.kind == Kind::Parameter)
    }) {
        return Err(ErrorCode::ToolError.error("This query takes no parameters. Write the values into it."));
    }
    if query.contains('\0') {
        return deny("The query holds a NUL character.");
    }
    match (0..tokens.len()).find_map(|at| forbidden(&tokens[..at], &tokens[at], tokens.get(at + 1), dialect))
    {
        Some(what) => deny(&format!("{what} is not allowed.")),
        None => Ok(&query[..tokens[last].span.end]),
    }
}

fn forbidden(before: &[Token], token: &Token, next: Option<&Token>, dialect: Dialect) -> Option<String> {
    let name = token.name().unwrap_or_default();
    let listed = |list: &str| list.split_whitespace().any(|entry| entry == name);
    let next_is = |kind| next.is_some_and(|next| next.kind == kind);
    let has_arguments = next.is_some_and(|next| next.is("("));
    match dialect {
        Dialect::Postgres => {
            // `(42).pg_cancel_backend` is a call too, but `t.crosstab_id` is a column.
            let has_prefix = || POSTGRES_PREFIXES.split_whitespace().any(|prefix| name.starts_with(prefix));
            let opens_a_connection = ["dblink_exec", "dblink_connect", "dblink_connect_u"].contains(&&*name);
            let is_harmless_alone =
                (name.starts_with("crosstab_") || name.starts_with("dblink_")) && !opens_a_connection;
            let is_field = before.last().is_some_and(|previous| previous.is("."));
            let is_call = has_arguments || (is_field && !is_harmless_alone);
            if is_call && (listed(POSTGRES_FUNCTIONS) || has_prefix()) {
                Some(format!("The function `{name}`"))
            } else if token.is("&")
                && next_is(Kind::QuotedName)
                && before.last().is_some_and(|previous| previous.is("u"))
            {
                Some("A name written with Unicode escapes".to_owned())
            } else {
                // Its second part would be read by other rules here than in the database.
                let continued =
                    token.kind == Kind::Text && token.text.starts_with(['e', 'E']) && next_is(Kind::Text);
                continued.then(|| "An E'...' string in several parts".to_owned())
            }
        }
        Dialect::MySql if token.kind == Kind::ExecutableComment => Some("An executable comment".to_owned()),
        Dialect::MySql if has_arguments && listed(MYSQL_FUNCTIONS) => Some(format!("The function `{name}`")),
        Dialect::MySql => ((token.is("outfile") || token.is("dumpfile")) && next_is(Kind::Text))
            .then(|| "Writing to a file".to_owned()),
        Dialect::Sqlite => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn look_alikes_pass() {
        for query in [
            "select updated_at, 'drop table; set_config(' from t; -- done;",
            "/* a /* nested; */ comment */ with x as (select 1) select lo_price, t.lo_price, set_config from x t;;",
            "select $$;$$, $a$ pg_notify( $a$, E'\\';', data ? 'k', 1::int",
            "(select 1) union (select 2)",
        ] {
            assert!(check(query, Dialect::Postgres).is_ok(), "{query}");
        }
        assert!(
            check("select 'it\\'s into outfile', `outfile`, dumpfile from t # ;x", Dialect::MySql).is_ok()
        );
    }

    #[test]
    fn ways_out_of_a_read_only_transaction_are_denied() {
        for query in [
            "select 1; select 2",
            "notify x",
            "select pg_catalog.\"set_config\" /**/ ('role', 'x', false)",
            "select (1).pg_terminate_backend",
            "select U&\"set\\005fconfig\"('a.b', 'c', false)",
            "select '\\', pg_advisory_lock(1) --'",
            "select 1 -- x\r, pg_notify('a', 'b')",
            "select E'a'\n'\\' ', pg_notify('a', 'b') --'",
        ] {
            assert_eq!(check(query, Dialect::Postgres).unwrap_err().code, ErrorCode::Denied, "{query}");
        }
        for query in
            ["select 1 into outfile 'x'", "select 1 /*! into outfile 'x' */", "select 1--1 into dumpfile 'x'"]
        {
            assert_eq!(check(query, Dialect::MySql).unwrap_err().code, ErrorCode::Denied, "{query}");
        }
    }

    #[test]
    fn no_text_makes_the_lexer_panic() {
        let pieces =
            ["select ", "'", "\"", "\\", "é", "$", "$é$", "/*", "*/", "--", ":", "E'", "[", "`", ";", "\n"];
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let query: String = (0..rng.u8(..10)).map(|_| rng.choice(pieces).unwrap()).collect();
            for dialect in [Dialect::Postgres, Dialect::Sqlite, Dialect::MySql] {
                assert!(check(&query, dialect).map_or(true, |kept| query.starts_with(kept)));
            }
        }
    }
}
