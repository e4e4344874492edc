//! The tools that tenants define through the API.

use super::sql::Sql;
use super::{Fence, Result, Storage};
use crate::model::Key;

impl Storage {
    /// Each of a tenant's tools, with a number that changes whenever its definition does.
    pub async fn tool_revisions(&self, tenant: &Key) -> Result<Vec<(String, i64)>> {
        let sql = Sql::new("select name, revision from toolyard_tools where tenant = $1 order by name")
            .bind(tenant);
        self.database.fetch(&sql).await?.iter_mut().map(|row| Ok((row.take()?, row.take()?))).collect()
    }

    pub async fn tool_definitions(&self, tenant: &Key) -> Result<Vec<(String, Vec<u8>)>> {
        let sql = Sql::new("select name, definition from toolyard_tools where tenant = $1 order by name")
            .bind(tenant);
        self.database.fetch(&sql).await?.iter_mut().map(|row| Ok((row.take()?, row.take()?))).collect()
    }

    pub async fn put_tool(&self, tenant: &Key, name: &str, definition: &[u8]) -> Result<()> {
        let sql = Sql::new(
            "insert into toolyard_tools (tenant, name, revision, definition) values ($1, $2, $3, $4)
             on conflict (tenant, name) do update set revision = excluded.revision, definition = excluded.definition",
        );
        self.database
            .execute(&sql.bind(tenant).bind(name).bind(Fence::fresh().0).bind(definition))
            .await
            .map(drop)
    }

    pub async fn delete_tool(&self, tenant: &Key, name: &str) -> Result<bool> {
        let sql =
            Sql::new("delete from toolyard_tools where tenant = $1 and name = $2").bind(tenant).bind(name);
        Ok(self.database.execute(&sql).await? > 0)
    }
}
