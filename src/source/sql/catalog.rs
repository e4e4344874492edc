//! Schema discovery: tables, columns, keys and comments, in one shape for every database.

use serde_json::{Value, json};

use super::{Access, Dialect, SqlSource, Statement, Table, database_error};
use crate::json::{self, Object};
use crate::model::{CallError, ErrorCode};
use crate::template::Scope;
use crate::text;

/// The queries of one database. The last two take the `:table` that the first one named.
struct Queries {
    tables: &'static str,
    columns: &'static str,
    foreign_keys: &'static str,
}

const POSTGRES: Queries = Queries {
    tables: r#"
        select c.oid::regclass::text as name, case when c.relkind in ('v', 'm') then 'view' else 'table' end as type,
               obj_description(c.oid, 'pg_class') as comment
        from pg_class c join pg_namespace n on n.oid = c.relnamespace
        where c.relkind in ('r', 'p', 'v', 'm', 'f') and not c.relispartition
          and n.nspname !~ '^(pg_|information_schema$)' and has_schema_privilege(n.oid, 'usage')
          and has_any_column_privilege(c.oid, 'select')
        order by 1"#,
    columns: r#"
        select a.attname::text as name, format_type(a.atttypid, a.atttypmod) as type, not a.attnotnull as nullable,
               exists (select from pg_index i where i.indrelid = a.attrelid and i.indisprimary
                       and a.attnum = any (i.indkey)) as primary_key,
               pg_get_expr(d.adbin, d.adrelid) as "default", col_description(a.attrelid, a.attnum) as comment,
               (select json_agg(enumlabel order by enumsortorder) from pg_enum where enumtypid = a.atttypid) as "values"
        from pg_attribute a left join pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum
        where a.attrelid = to_regclass(:table) and a.attnum > 0 and not a.attisdropped
          and has_column_privilege(a.attrelid, a.attnum, 'select')
        order by a.attnum"#,
    foreign_keys: "
        select pg_get_constraintdef(oid) as key from pg_constraint
        where conrelid = to_regclass(:table) and contype in ('f', 'u') order by conname",
};

const SQLITE: Queries = Queries {
    tables: r"
        select name, type from sqlite_master
        where type in ('table', 'view') and name not like 'sqlite\_%' escape '\' and name not like 'toolyard\_%' escape '\'
        order by name",
    columns: r#"
        select name, type, not "notnull" and not pk as nullable, pk > 0 as primary_key, dflt_value as "default"
        from pragma_table_xinfo(:table) where hidden <> 1"#,
    // SQLite keeps comments only inside the statement that made the table.
    foreign_keys: r#"
        select 'FOREIGN KEY (' || group_concat("from", ', ') || ') REFERENCES ' || "table"
               || coalesce('(' || group_concat("to", ', ') || ')', '') as key
        from pragma_foreign_key_list(:table) group by id
        union all select sql from sqlite_master where name = :table and (instr(sql, '--') or instr(sql, '/*'))"#,
};

const MYSQL: Queries = Queries {
    tables: "
        select table_name as name, if(table_type = 'VIEW', 'view', 'table') as type,
               if(table_type = 'VIEW', null, nullif(table_comment, '')) as comment
        from information_schema.tables where table_schema = database() order by 1",
    columns: "
        select column_name as name, column_type as type, is_nullable = 'YES' as nullable,
               column_key = 'PRI' as primary_key, nullif(column_default, 'NULL') as `default`,
               nullif(column_comment, '') as comment
        from information_schema.columns where table_schema = database() and table_name = :table
        order by ordinal_position",
    foreign_keys: "
        select concat('FOREIGN KEY (', group_concat(column_name order by ordinal_position), ') REFERENCES ',
                      referenced_table_name, '(', group_concat(referenced_column_name order by ordinal_position), ')') as `key`
        from information_schema.key_column_usage
        where table_schema = database() and table_name = :table and referenced_table_name is not null
        group by constraint_name, referenced_table_name",
};

impl SqlSource {
    fn queries(&self) -> &'static Queries {
        match self.dialect {
            Dialect::Postgres => &POSTGRES,
            Dialect::Sqlite => &SQLITE,
            Dialect::MySql => &MYSQL,
        }
    }

    async fn look_up(
        &self,
        query: &str,
        table_name: &Value,
        scope: &Scope<'_>,
    ) -> Result<Vec<Object>, CallError> {
        let statement = Statement::parse(query, self.dialect).map_err(database_error)?;
        let args = json::into_object(json!({"table": table_name}));
        let mut table = Table::new(20_000, 4 << 20, None);
        self.run(&[statement], &args, Access::Guarded, scope, &mut table).await?;
        let tidy = |row| {
            let mut row = json::into_object(row);
            row.retain(|_, value| !value.is_null());
            row.values_mut().filter(|flag| flag.is_number()).for_each(|flag| *flag = (*flag != 0).into());
            row.retain(|name, value| name != "primary_key" || *value == true);
            row
        };
        Ok(table.into_objects().into_iter().map(tidy).collect())
    }

    pub async fn tables(&self, scope: &Scope<'_>) -> Result<Vec<Object>, CallError> {
        self.look_up(self.queries().tables, &Value::Null, scope).await
    }

    pub async fn describe(&self, wanted: &[String], scope: &Scope<'_>) -> Result<Vec<Object>, CallError> {
        let tables = self.tables(scope).await?;
        let names: Vec<_> = tables
            .iter()
            .map(|table| table.get("name").and_then(Value::as_str).unwrap_or_default())
            .collect();
        let loose = |name: &str| name.replace(['"', '`'], "").trim_start_matches("public.").to_lowercase();
        let mut described = Vec::new();
        for name in wanted {
            let found = names
                .iter()
                .position(|known| known == name)
                .or_else(|| names.iter().position(|known| loose(known) == loose(name)));
            let Some(at) = found else {
                let advice = text::suggest(name, names.iter().copied());
                return Err(ErrorCode::ToolError
                    .error(format!("There is no table `{name}`. {advice}"))
                    .typed("NotFound"));
            };
            let (mut table, name) = (tables[at].clone(), names[at].into());
            let columns = self.look_up(self.queries().columns, &name, scope).await?;
            let keys = self.look_up(self.queries().foreign_keys, &name, scope).await?;
            table.insert("columns".to_owned(), columns.into());
            table.insert("constraints".to_owned(), keys.into_iter().flat_map(Object::into_values).collect());
            described.push(table);
        }
        Ok(described)
    }
}
