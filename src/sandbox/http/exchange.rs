//! One API request from start to end: decoding, authentication, faults, the handler and the log.

use std::sync::Arc;

use hyper::Request;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{Reply, decode};
use crate::sandbox::api::{Answer, Call};
use crate::sandbox::capture;
use crate::sandbox::error::{Error, Result, failure, refuse_if};
use crate::sandbox::faults::{ActiveFaults, DelayPoint, Effect, HoldPoint, Refusal};
use crate::sandbox::jobs::{self, Job, RegisteredTask};
use crate::sandbox::simulation::{Simulation, pause};
use crate::sandbox::state::access::{Access, Caller};

/// The reply, or `None` if a fault loses it.
pub async fn answer(
    simulation: &Arc<Simulation>,
    via: Option<String>,
    path: &str,
    request: Request<Incoming>,
) -> Option<Reply> {
    let (head, body) = request.into_parts();
    let mut call = Call { via, ..Call::new(head.method.as_str(), path, decode::query(&head)) };
    let (reply, faults) = match decode_and_authenticate(simulation, &head, body, &mut call).await {
        Ok(()) => {
            let faults = simulation.faults.trigger(&call);
            (perform(simulation, &call, &faults).await, faults)
        }
        Err(error) => (Reply::bare_error(&error), ActiveFaults::default()),
    };
    let logged = simulation.log.as_ref().map_or(Ok(()), |log| log.append(&call, &reply));
    faults.hold(HoldPoint::After).await;
    if faults.has(|effect| matches!(effect, Effect::LostReply)) {
        return None;
    }
    Some(logged.map_or_else(|error| Reply::error(&error), |()| reply))
}

/// Fills in the call's parameters and its caller.
async fn decode_and_authenticate(simulation: &Simulation, head: &Parts, body: Incoming, call: &mut Call) -> Result<()> {
    let (mut params, upload) = decode::body_parameters(head, body).await?;
    params.append(&mut call.params);
    call.params = params;
    call.upload = upload;
    let (latency, caller) =
        simulation.with(|cluster| Ok((cluster.conditions.latency, authenticate(&cluster.access, head, call))))?;
    pause(latency).await;
    call.caller = caller?;
    Ok(())
}

fn authenticate(access: &Access, head: &Parts, call: &Call) -> Result<Caller> {
    let refused = |reason| Error::with_status(401, reason);
    if call.path == "/access/ticket" {
        return Ok(Caller::default());
    }
    if let Some(ticket) = decode::ticket(head) {
        let ticket = access.verify_ticket(&ticket).ok_or_else(|| refused("Authentication failed!"))?;
        let exempt = call.method == "GET" || call.upload.is_some();
        if !exempt && decode::header(head, "csrfpreventiontoken") != Some(&ticket.csrf) {
            return Err(refused("Permission denied - invalid csrf token"));
        }
        return Ok(Caller { user: ticket.user.clone(), token: None });
    }
    let token = decode::token(head).ok_or_else(|| refused("No ticket"))?;
    access.verify_token(&token).ok_or_else(|| refused("Authentication failed!"))
}

async fn perform(simulation: &Arc<Simulation>, call: &Call, faults: &ActiveFaults) -> Reply {
    faults.hold(HoldPoint::Before).await;
    pause(faults.delay(DelayPoint::Before)).await;
    let outcome = match faults.refusal() {
        None => handle(simulation, call, faults).await,
        Some(Refusal { error, applied: false }) => Err(error),
        Some(Refusal { error, applied: true }) => {
            // The client is not to learn how the request went.
            handle(simulation, call, faults).await.ok();
            Err(error)
        }
    };
    outcome.map_or_else(|error| Reply::error(&error), |envelope| Reply::json(200, &envelope))
}

/// What is left to do once the handler has let go of the cluster.
enum FollowUp {
    Fetch(futures_util::future::BoxFuture<'static, Result<Value>>),
    Nothing,
    Launch(RegisteredTask),
    Await(Job),
}

/// A call that is told to wait for its task has one too.
fn needs_worker(call: &Call, answer: &Answer) -> bool {
    match answer {
        Answer::Task(_) | Answer::UnannouncedTask(_) => true,
        Answer::After(_) => call.get("background_delay").or(call.get("delay")).is_some(),
        _ => false,
    }
}

/// Has a copy read from its original what it needs to answer `call`.
async fn read_original(simulation: &Simulation, call: &Call) -> Result<()> {
    let Some(source) = &simulation.source else { return Ok(()) };
    let Some(read) = simulation.with(|cluster| Ok(capture::lacking(cluster, call)))? else { return Ok(()) };
    let reply = source.get(&read).await.map_err(|error| failure!("the real cluster did not answer: {error}"))?;
    simulation.with(|cluster| {
        capture::learn(cluster, &read, reply);
        Ok(())
    })
}

/// Runs the handler and any job that it asks for, and returns the reply's envelope.
async fn handle(simulation: &Arc<Simulation>, call: &Call, faults: &ActiveFaults) -> Result<Value> {
    let envelope = |data: Value| Value::from_iter([("data", data)]);
    read_original(simulation, call).await?;
    let (body, follow_up) = simulation.with(|cluster| {
        let answer = simulation.router.dispatch(cluster, call)?;
        refuse_if!(
            needs_worker(call, &answer) && faults.has(|effect| matches!(effect, Effect::NoWorker)),
            "got no worker upid - start worker failed"
        );
        Ok(match answer {
            Answer::Data(data) => (envelope(data), FollowUp::Nothing),
            Answer::Envelope(whole) => (whole, FollowUp::Nothing),
            Answer::Page { rows, total } => (json!({ "data": rows, "total": total }), FollowUp::Nothing),
            Answer::Fetched(data) => (Value::Null, FollowUp::Fetch(data)),
            Answer::After(job) => (envelope(Value::Null), FollowUp::Await(job)),
            Answer::Task(task) => {
                let registered = jobs::register(cluster, task, &call.caller.id());
                (envelope(registered.upid.as_str().into()), FollowUp::Launch(registered))
            }
            Answer::UnannouncedTask(task) => {
                (envelope(Value::Null), FollowUp::Launch(jobs::register(cluster, task, &call.caller.id())))
            }
        })
    })?;
    match follow_up {
        FollowUp::Nothing => {}
        FollowUp::Fetch(data) => return data.await.map(envelope),
        FollowUp::Launch(registered) => jobs::launch(simulation, registered, faults.clone()),
        FollowUp::Await(job) => jobs::complete(simulation, job, faults).await?,
    }
    Ok(body)
}
