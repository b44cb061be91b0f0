//! A process that plans again and again keeps nothing of the runs before.

use std::sync::Weak;

use super::*;

const MANIFEST: &str = "
variables: { password: { sensitive: true, default: correct horse } }
vm: { web: { count: 3, node: pve1, cloud_init: { password: '${var.password}' } } }
pool: { team: {} }";

#[tokio::test]
async fn a_plan_leaves_nothing_behind() {
    let lab = Lab::new().await;
    let frontend = frontend();
    let runtime = tokio::runtime::Handle::current().metrics();
    let idle_tasks = runtime.num_alive_tasks();
    let mut hidden_places = None;
    for _ in 0..25 {
        let workspace = lab.open_with(&frontend, "ours", MANIFEST);
        let outcome = workspace.plan(&PlanRequest::default()).await.unwrap();
        let changes = &outcome.proposal.plan.changes;
        let instances: Vec<Weak<_>> =
            changes.iter().map(|change| Arc::downgrade(change.desired.as_ref().unwrap())).collect();
        let texts: Vec<Weak<_>> = workspace.stack.sources.iter().map(|file| Arc::downgrade(&file.text)).collect();
        assert_eq!((instances.len(), texts.len()), (4, 1));
        drop((outcome, workspace));

        assert!(instances.iter().all(|instance| instance.strong_count() == 0));
        assert!(texts.iter().all(|text| text.strong_count() == 0));
        // The workspace, the connector and the leases each had a share of these.
        assert_eq!((Arc::strong_count(&frontend.listener), Arc::strong_count(&frontend.environment)), (1, 1));
        let places = frontend.secrets.places().len();
        assert!(places > 0);
        assert_eq!(*hidden_places.get_or_insert(places), places);
    }
    // Each connection has a task on both sides, which ends a moment after its client is dropped.
    let all_ended = async {
        while runtime.num_alive_tasks() > idle_tasks {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), all_ended).await.expect("a connection is still open");
}
