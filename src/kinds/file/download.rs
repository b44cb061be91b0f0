//! Finding out how a node came by a file. Only its tasks say.

use crate::pve::{Json, JsonExt, Result, Upid, route};
use crate::resource::Reader;

/// The caller's own task of this type that the file of this `row` dates from, if there is one.
pub async fn task(reader: &Reader, node: &str, task_type: &str, name: &str, row: &Json) -> Result<Option<String>> {
    let tasks = reader.query(route!("/nodes/{}/tasks", node), "typefilter", task_type).await?;
    let made_it = |task: &&Json| {
        let upid = task.text("upid").and_then(Upid::parse);
        let span = task.integer("starttime").zip(task.integer("endtime"));
        upid.is_some_and(|upid| upid.user == reader.user() && upid.id == name)
            && span.zip(row.integer("ctime")).is_some_and(|((from, to), at)| (from..=to).contains(&at))
            && task.text("status") == Some("OK")
    };
    Ok(tasks.rows().iter().find(made_it).and_then(|task| task.text("upid")).map(str::to_owned))
}

/// The URL of the caller's own download that the file of this `row` dates from, if there is one.
pub async fn source(reader: &Reader, node: &str, name: &str, row: &Json) -> Result<Option<String>> {
    let Some(upid) = task(reader, node, "download", name, row).await? else { return Ok(None) };
    let log = reader.get(route!("/nodes/{}/tasks/{}/log", node, &upid)).await?;
    let url = |line: &Json| Some(line.text("t")?.strip_prefix("downloading ")?.rsplit_once(" to ")?.0.to_owned());
    Ok(log.rows().iter().find_map(url))
}
