//! Listing the cluster's guests as hosts for other tools, whoever manages them. It changes nothing.

use futures_util::{StreamExt, stream};

use super::import::{AT_ONCE, Scope, Search};
use super::sensitive::Sensitive;
use super::{Error, Result, Workspace};
use crate::kinds;
use crate::plan::Records;
use crate::resource::Host;

impl Workspace {
    /// Every guest that is no template. The stack only says how to reach the cluster, and which values are sensitive.
    pub async fn inventory(&self) -> Result<Vec<Host>> {
        self.with_session(async |session| {
            let reader = &session.connection.reader;
            let kinds = kinds::all().filter(|kind| kind.capabilities().details.is_some()).collect();
            let scope = Scope::Search(Search { kinds, filter: None });
            let mut findings = self.frontend.interruptible(scope.find(reader, &Records::default(), &[])).await?;
            findings.withhold(&Sensitive::in_snapshot(self, &self.read_state().await?), |_| true);
            for skipped in &findings.skipped {
                self.frontend.warn(format!("{} is left out: {}", skipped.what, skipped.why));
            }
            let hosts = stream::iter(&findings.found).map(async |found| {
                found.kind.capabilities().details?.host(reader, &found.key, &found.live, &found.withheld).await
            });
            let hosts = async { Ok::<_, Error>(hosts.buffered(AT_ONCE).collect::<Vec<_>>().await) };
            Ok(self.frontend.interruptible(hosts).await?.into_iter().flatten().collect())
        })
        .await
    }
}
