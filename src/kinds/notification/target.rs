//! `notification_target`: where notifications are sent.

use async_trait::async_trait;

use super::matcher::Matchers;
use super::{NAME, webhook};
use crate::kinds::text::{HOST, LATIN1};
use crate::pve::{Json, Request, Result};
use crate::resource::preflight::Preflight;
use crate::resource::rest::{Endpoint, RestContext, Rows, Table};
use crate::resource::{Diff, Lifecycle, Links, Lock, Reader, RequiredPrivileges, Step};
use crate::schema::{Attributes, Cost, Field, Format, Problem, Schema, Type, Variant, When};

const MAIL: &str = "mailto mailto_user author";
/// Either lets a caller have a node contact another server.
const NETWORK_ACCESS: &[&str] = &["Sys.AccessNetwork", "Sys.Modify"];
const URL: &str = r"https?://([A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?(/[ -~]*)?";
const URL_SHAPE: &str = "an http:// or https:// URL in ASCII, without a login, and with a `/` before any `?`";

pub struct Targets;

fn server_problem(attributes: &Attributes) -> Option<Problem> {
    let expected = match (attributes.text("type")?, HOST) {
        ("smtp", Type::Text(host)) => host.fault(attributes.text("server")?)?,
        _ => Format::Pattern(URL, URL_SHAPE).fault(attributes.text("server")?)?,
    };
    Some(Problem::new("server", format!("`server`: expected {expected}")))
}

fn recipient_problem(attributes: &Attributes) -> Option<Problem> {
    let has_some = |name: &&str| attributes.get(*name).is_some_and(|it| !crate::schema::is_blank(it));
    let is_mail = matches!(attributes.text("type"), Some("smtp" | "sendmail"));
    if !is_mail || ["mailto", "mailto_user"].iter().any(has_some) {
        return None;
    }
    Some(Problem::new("type", "a target that sends mail needs `mailto` or `mailto_user`"))
}

#[async_trait]
impl Table for Targets {
    const ENDPOINT: Endpoint = super::endpoint("/cluster/notifications/endpoints/{type}", &["mail-to-root"]);

    fn schema() -> Schema {
        let secret =
            |name, doc| Field::new(name, Type::pattern(r"[!-~]([ -~]*[!-~])?", "ASCII text"), doc).write_only();
        let address = Type::pattern(
            r"[A-Za-z0-9_+~-]+(\.[A-Za-z0-9_+~-]+)*(@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*)?",
            "an email address or a user name",
        );
        let user = Type::pattern(r"[[!-~]--[/:]]+@[A-Za-z][A-Za-z0-9_.-]+", "a user with its realm, such as root@pam");
        let variants = vec![
            Variant::new("sendmail", "", &[MAIL, "from_address"]),
            Variant::new("smtp", "server from_address", &[MAIL, "port mode username password"]),
            Variant::new("gotify", "server", &["token"]),
            Variant::new("webhook", "", &["url method headers body secrets"]).since(8, 3),
        ];
        let fields = vec![
            Field::new("name", NAME, "What matchers call it.").identity(),
            Field::variant(&["sendmail", "smtp", "gotify", "webhook"], "How it sends."),
            super::comment(),
            Field::new("disable", Type::Bool, "Keep it defined, and send nothing.")
                .default("0")
                .on(When::SwitchedOn, Cost::Disables),
            Field::new("mailto", Type::array(address), "sendmail, smtp: the addresses to send to."),
            Field::new("mailto_user", Type::array(user), "sendmail, smtp: the users whose `email` to send to.")
                .wire("mailto-user"),
            Field::new("from_address", LATIN1, "sendmail, smtp: the sender's address.").wire("from-address"),
            Field::new("author", LATIN1, "sendmail, smtp: the sender's name."),
            Field::new("server", LATIN1, "smtp: the relay's name or address. gotify: the server's URL."),
            Field::new("port", Type::Int(1, 65535), "smtp: the port. If not set, it follows from `mode`."),
            Field::new("mode", Type::Enum(&["tls", "starttls", "insecure"]), "smtp: the encryption.")
                .default("tls")
                .on(When::Becomes("insecure"), Cost::Loses("the encryption of its mail and its password")),
            Field::new("username", LATIN1, "smtp: whom to log in as."),
            secret("password", "smtp: the password."),
            secret("token", "gotify: the application's token.").kept(),
            Field::new(
                "url",
                Type::pattern(URL, URL_SHAPE),
                "webhook: the URL, as a template. One with a token is sensitive.",
            )
            .kept(),
            Field::new("method", Type::Enum(&["post", "put", "get"]), "webhook: the HTTP method.")
                .default("post")
                .kept(),
            Field::new("headers", Type::Open, "webhook: HTTP headers, as templates.").wire("header").write_only(),
            Field::new("body", Type::Text(Format::Exact), "webhook: the body, as a template."),
            Field::new("secrets", Type::Open, "webhook: what templates can use as `{{ secrets.NAME }}`.")
                .wire("secret")
                .write_only(),
            Lifecycle::field(),
        ];
        let doc = "Where notifications go. It is not deleted while a matcher sends to it.";
        Schema::new("notification_target", doc, fields).variants(variants)
    }

    async fn rows(reader: &Reader) -> Result<Rows> {
        reader.index(Request::get("/cluster/notifications/targets"), "name").await
    }

    fn is_untouched_default(row: &Json) -> bool {
        super::is_untouched_default(row)
    }

    fn locks() -> Vec<Lock> {
        super::locks()
    }

    fn complete(attributes: &mut Attributes) -> Vec<Problem> {
        webhook::mark_url(attributes);
        let mut problems = webhook::problems(attributes);
        problems.extend(server_problem(attributes));
        problems.extend(recipient_problem(attributes));
        for name in ["mailto", "mailto_user"] {
            if attributes.texts(name).iter().any(|recipient| !(2..=64).contains(&recipient.len())) {
                problems.push(Problem::new(name, "a recipient has 2 to 64 characters"));
            }
        }
        problems
    }

    fn links(attributes: &Attributes) -> Links {
        super::links(attributes)
    }

    fn respell(row: &Json, attributes: &mut Attributes) {
        webhook::read(row, attributes);
    }

    fn refine(resource: &RestContext, diff: &mut Diff) {
        webhook::compare_headers(resource, diff);
    }

    fn amend(resource: &RestContext, step: &mut Step) {
        // Proxmox cannot unset the mode.
        for parameter in step.request.params.iter_mut().filter(|(name, value)| name == "delete" && value == "mode") {
            *parameter = ("mode".to_owned(), "tls".to_owned());
        }
        if resource.goal.desired().is_some_and(|desired| desired.attributes.text("type") == Some("webhook")) {
            webhook::encode(&resource.observed.json, step);
        }
    }

    async fn check(preflight: &mut Preflight<'_>, resource: &RestContext<'_>, diff: &Diff) -> Result<()> {
        if let Some(desired) = resource.goal.desired().filter(|_| !diff.is_empty()) {
            preflight.privilege("", &["/"], NETWORK_ACCESS);
            if !preflight.permissions.allows("/", "Sys.AccessNetwork") && preflight.problems.is_empty() {
                preflight.privilege("", &["/"], &["Sys.Audit"]);
            }
            // An import cannot write these into a block, so only a new target has to have them.
            for (kind, path) in [("gotify", "token"), ("webhook", "url")] {
                if resource.live().is_none() && desired.attributes.text("type") == Some(kind) && !diff.touches(path) {
                    preflight.problems.push(Problem::new("type", format!("a new {kind} target needs `{path}`")));
                }
            }
        }
        super::check_name::<Matchers>(preflight, resource).await
    }

    fn needs(_: &Attributes, needs: &mut RequiredPrivileges<'_>) {
        needs.any(&["/".to_owned()], NETWORK_ACCESS);
        needs.any(&["/".to_owned()], &["Sys.AccessNetwork", "Sys.Audit"]);
    }

    fn tidy_export(attributes: &mut Attributes) {
        if webhook::has_secret_url(attributes) {
            attributes.remove("url");
        }
    }

    fn secrets(attributes: &Attributes) -> Vec<&'static str> {
        match attributes.text("type") {
            Some("gotify") => vec!["token"],
            Some("webhook") if webhook::has_secret_url(attributes) => vec!["url"],
            Some("smtp") if attributes.has("username") => vec!["password"],
            _ => Vec::new(),
        }
    }
}
