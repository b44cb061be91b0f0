//! A schema of its own in the PostgreSQL that `tests/with-postgres` starts.

use std::process::Command;

const SERVER: &str = "PXCTL_TEST_POSTGRES";

#[derive(Clone)]
pub struct Database {
    server: String,
    schema: String,
}

impl Database {
    /// Nothing if there is no server. In CI that is a failure.
    pub fn new() -> Option<Self> {
        let Ok(server) = std::env::var(SERVER) else {
            assert!(std::env::var_os("PXCTL_TEST_STRICT").is_none(), "{SERVER} is not set");
            eprintln!("skipped: {SERVER} is not set");
            return None;
        };
        Some(Self { server, schema: format!("test_{:x}", rand::random::<u64>()) })
    }

    pub fn url(&self) -> String {
        format!("{}&schema={}", self.server, self.schema)
    }

    pub fn password(&self) -> String {
        url::Url::parse(&self.server).unwrap().password().unwrap().to_owned()
    }

    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// Runs SQL through `psql`, and gives the rows.
    pub fn sql(&self, sql: &str) -> String {
        let sql = format!("SET search_path = {}; {sql}", self.schema);
        let output = Command::new("psql").args([&self.server, "-XqAt", "-c", &sql]).output().unwrap();
        assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    /// Every row of every table.
    pub fn content(&self) -> String {
        let tables =
            self.sql(&format!("SELECT tablename FROM pg_tables WHERE schemaname = '{}' ORDER BY 1", self.schema));
        self.sql(&tables.lines().map(|table| format!("SELECT * FROM {table} ORDER BY {table};")).collect::<String>())
    }
}
