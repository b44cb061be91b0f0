//! Finds a request's handler, after the checks that every call goes through.

use super::{Answer, Call};
use crate::sandbox::capture;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::schema::{Fields, Notation};
use crate::sandbox::state::Cluster;

/// Answers one call, with the cluster to itself.
type Handler = fn(&mut Cluster, &Call) -> Result<Answer>;
type BoxedHandler = Box<dyn Fn(&mut Cluster, &Call) -> Result<Answer> + Send + Sync>;

/// One call of the API: its method and path, its parameters and privileges, and its handler.
pub struct Route {
    method: &'static str,
    /// `{name}` stands for one segment, and a final `{*name}` for all that remain.
    segments: Vec<String>,
    parameters: String,
    /// Paths, each with the privileges of which the caller needs one.
    needs: Vec<(&'static str, &'static str)>,
    needs_quorum: bool,
    /// The first major version that has it.
    since: u8,
    handler: BoxedHandler,
}

pub fn get(path: &str, handler: Handler) -> Route {
    Route::new("GET", path, Box::new(handler)).without_quorum()
}

pub fn post(path: &str, handler: Handler) -> Route {
    Route::new("POST", path, Box::new(handler))
}

pub fn put(path: &str, handler: Handler) -> Route {
    Route::new("PUT", path, Box::new(handler))
}

pub fn delete(path: &str, handler: Handler) -> Route {
    Route::new("DELETE", path, Box::new(handler))
}

fn placeholder(segment: &str) -> Option<&str> {
    Some(segment.strip_prefix('{')?.strip_suffix('}')?.trim_start_matches('*'))
}

impl Route {
    pub fn new(method: &'static str, path: &str, handler: BoxedHandler) -> Self {
        let declare = |name| if name == "vmid" { " vmid:vmid".to_owned() } else { format!(" {name}") };
        let parameters = path.split('/').filter_map(placeholder).map(declare).collect();
        let segments = path.split('/').map(Into::into).collect();
        Self { method, segments, parameters, needs: Vec::new(), needs_quorum: true, since: 0, handler }
    }

    /// Declares parameters, in the notation of `schema`.
    pub fn takes(mut self, parameters: &str) -> Self {
        self.parameters += &format!(" {parameters}");
        self
    }

    /// Requires one of the `|`-separated privileges on a path, which may end in a `{parameter}`.
    pub fn needs(mut self, path: &'static str, any_of: &'static str) -> Self {
        self.needs.push((path, any_of));
        self
    }

    /// Requires one privilege for a read, and another for a write.
    pub fn needs_by_method(self, path: &'static str, reading: &'static str, writing: &'static str) -> Self {
        let any_of = if self.method == "GET" { reading } else { writing };
        self.needs(path, any_of)
    }

    /// Runs a check before the handler, for a privilege whose path depends on the cluster.
    pub fn guarded_by(self, check: fn(&Cluster, &Call) -> Result<()>) -> Self {
        let handler = self.handler;
        Self {
            handler: Box::new(move |cluster, call| check(cluster, call).and_then(|()| handler(cluster, call))),
            ..self
        }
    }

    pub fn since(self, major: u8) -> Self {
        Self { since: major, ..self }
    }

    /// Marks a call that neither asks for quorum nor takes a cluster-wide lock.
    pub fn without_quorum(self) -> Self {
        Self { needs_quorum: false, ..self }
    }

    fn fits(&self, method: &str, segments: &[&str]) -> bool {
        let open_ended = self.segments.last().is_some_and(|last| last.starts_with("{*"));
        (segments.len() == self.segments.len() || (open_ended && segments.len() > self.segments.len()))
            && self.method == method
            && self.segments.iter().zip(segments).rev().all(|(own, sent)| own == sent || own.starts_with('{'))
    }
}

/// These files get a text only if Perl takes it for true, which `0` is not.
fn drop_false_texts(call: &mut Call) {
    let areas = ["/access/", "/pools", "/cluster/backup", "/cluster/ha/", "/cluster/options", "/firewall/", "/network"];
    if !areas.iter().any(|area| call.path.contains(area)) {
        return;
    }
    for (name, text) in &mut call.params {
        if matches!(name.as_str(), "comment" | "comments" | "description" | "firstname" | "lastname") && text == "0" {
            text.clear();
        }
    }
}

/// Every route, with its parameters compiled for one version of Proxmox.
pub struct Router(Vec<(Route, Fields)>);

impl Router {
    pub fn new(notation: &mut Notation) -> Result<Self, String> {
        let routes = super::routes().chain(super::sections::routes(notation)?);
        let compiled = routes.map(|route| notation.read(&route.parameters).map(|fields| (route, fields)));
        compiled.collect::<Result<_, _>>().map(Self)
    }

    pub fn dispatch(&self, cluster: &mut Cluster, request: &Call) -> Result<Answer> {
        let Call { method, path, .. } = request;
        let segments: Vec<_> = path.split('/').collect();
        let found = self.0.iter().find(|(route, _)| route.since <= cluster.major && route.fits(method, &segments));
        let (route, fields) =
            found.ok_or_else(|| Error::with_status(501, format!("Method '{method} {path}' not implemented")))?;

        let mut call = request.clone();
        for (name, value) in route.segments.iter().zip(path.splitn(route.segments.len(), '/')) {
            if let Some(name) = placeholder(name)
                && call.params.insert(name.to_owned(), value.to_owned()).is_some_and(|other| other != value)
            {
                return Err(Error::parameter(
                    name,
                    "duplicate parameter (already defined in URI) with conflicting values!",
                ));
            }
        }
        for (path, any_of) in &route.needs {
            let (fixed, name) = path.split_once('{').unwrap_or((path, ""));
            cluster.require(&call.caller, &format!("{fixed}{}", call.text(name.trim_end_matches('}'))), any_of)?;
        }
        if path.starts_with("/nodes/") {
            if call.node() == "localhost" {
                call.params.insert("node".into(), request.contacted_node(cluster).into());
            }
            cluster.reach(call.node())?;
        }
        if let Some(answer) = capture::answer(cluster, request) {
            return answer;
        }
        let problems = fields.check(&call.params);
        if !problems.is_empty() {
            return Err(Error::parameters(problems));
        }
        call.reserve_for_root(&["skiplock"])?;
        drop_false_texts(&mut call);
        if route.needs_quorum {
            cluster.check_quorum(method, path)?;
        }
        (route.handler)(cluster, &call)
    }
}
