//! Getting files onto a storage: uploads, downloads and pulls.

use crate::sandbox::api::call::{Answer, Call};
use crate::sandbox::api::router::{Route, post};
use crate::sandbox::download::Reach;
use crate::sandbox::download::{Download, DownloadedFile};
use crate::sandbox::error::{Error, Result, refuse_if};
use crate::sandbox::generate::now;
use crate::sandbox::http::tls;
use crate::sandbox::inspector::ReceivedFile;
use crate::sandbox::jobs::{FinalStep, Job, JobOutcome};
use crate::sandbox::oci::{REPOSITORY, Repository};
use crate::sandbox::ova::Appliance;
use crate::sandbox::state::Cluster;
use crate::sandbox::state::storage::file_format;
use crate::sandbox::state::volumes::{Volume, VolumeKey};
use crate::sandbox::text::{MIB, Map};

/// The size of a file whose URL is not on this machine.
pub const SIMULATED_SIZE: u64 = 256 * MIB;

pub fn routes() -> Vec<Route> {
    let transfer = |route: Route| {
        let parameters = "!content:iso|vztmpl|import !filename:text(..255) checksum>checksum-algorithm
                          checksum-algorithm>checksum:md5|sha1|sha224|sha256|sha384|sha512";
        route.takes(parameters).needs("/storage/{storage}", "Datastore.AllocateTemplate").without_quorum()
    };
    vec![
        transfer(post("/nodes/{node}/storage/{storage}/upload", upload)),
        transfer(post("/nodes/{node}/storage/{storage}/download-url", download))
            .takes("!url:re(https?://.*) compression:gz|lzo|zst|bz2 verify-certificates:bool"),
        post("/nodes/{node}/storage/{storage}/oci-registry-pull", pull)
            .takes(&format!(r"!reference:re({REPOSITORY}:\w[\w.-]{{0,127}}) filename:text(..255)"))
            .needs("/storage/{storage}", "Datastore.AllocateTemplate")
            .needs("/nodes/{node}", "Sys.AccessNetwork")
            .without_quorum()
            .since(9),
    ]
}

fn safe_name(given: &str) -> String {
    let name = given.rsplit(['/', '\\']).next().unwrap_or_default();
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.' | '-'), "_")
}

/// Where a file is to go, and what is expected of it.
struct Destination {
    key: VolumeKey,
    name: String,
    path: String,
    content: String,
    format: &'static str,
    expected: Option<Checksum>,
}

/// A checksum that the call declares.
struct Checksum {
    algorithm: String,
    value: String,
}

impl Destination {
    fn of(cluster: &Cluster, call: &Call) -> Result<Self> {
        Self::named(cluster, call, call.text("content"), call.text("filename"))
    }

    fn named(cluster: &Cluster, call: &Call, content: &str, given_name: &str) -> Result<Self> {
        let id = call.text("storage");
        let storage = cluster.active_storage(id, call.node())?;
        refuse_if!(
            !storage.has_files(),
            "can't upload to storage type '{}', not a file based storage!",
            storage.kind()
        );
        refuse_if!(!storage.holds(content), "storage '{id}' is not configured for content-type '{content}'");
        let name = safe_name(given_name);
        let problem = if content == "import" { "invalid filename or wrong extension" } else { "wrong file extension" };
        let format = file_format(content, &name).filter(|format| *format != "tar" || cluster.major >= 9);
        let format = format.ok_or_else(|| Error::parameter("filename", problem))?;
        let short_name = format!("{content}/{name}");
        let path = storage.path_of(&storage.parse(&short_name)?);
        let expected = call
            .get("checksum")
            .map(|sum| Checksum { algorithm: call.text("checksum-algorithm").to_owned(), value: sum.to_lowercase() });
        Ok(Self {
            key: VolumeKey { location: cluster.location(id, call.node()), owner: 0, short_name },
            name,
            path,
            content: content.into(),
            format,
            expected,
        })
    }

    /// Passes if there is nothing to compare, as for a file that is only simulated.
    fn verify(&self, checksums: &Map) -> Result<()> {
        if let Some(Checksum { algorithm, value: expected }) = &self.expected
            && let Some(got) = checksums.get(algorithm)
        {
            refuse_if!(got != expected, "checksum mismatch: got '{got}' != expect '{expected}'");
        }
        Ok(())
    }

    fn simulate_download(&self) -> DownloadedFile {
        let checksums: Map = self.expected.iter().map(|sum| (sum.algorithm.clone(), sum.value.clone())).collect();
        let file = ReceivedFile {
            size: SIMULATED_SIZE,
            format: self.format,
            checksums: checksums.clone(),
            ..ReceivedFile::default()
        };
        DownloadedFile { checksums, file }
    }

    fn store(self, cluster: &mut Cluster, file: ReceivedFile) -> Result<JobOutcome> {
        let Self { key, content, format, path, .. } = self;
        refuse_if!(
            matches!(format, "qcow2" | "vmdk") && file.format != format,
            "Could not open '{path}': Image is not in {format} format"
        );
        cluster.check_room(&key.location, file.size)?;
        let volume = Volume {
            volid: format!("{}:{}", key.location.storage, key.short_name),
            format: format.into(),
            size: file.size,
            virtual_size: file.virtual_size.filter(|_| file.format == format),
            created: now(),
            bytes: file.bytes().filter(|_| content == "iso"),
            appliance: if format == "ova" { Appliance::of(&file).map(Box::new) } else { None },
            checksums: file.checksums,
            content,
            ..Volume::default()
        };
        cluster.volumes.insert(key, volume);
        Ok(JobOutcome::default())
    }
}

/// The task runs on the node that received the file, which need not be the one that stores it.
fn upload(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let destination = Destination::of(cluster, call)?;
    let file = call.upload.clone().ok_or_else(|| Error::new("missing temporary file name"))?;
    let job = Job::new(move |cluster| {
        destination.verify(&file.checksums)?;
        destination.store(cluster, file)
    });
    Ok(Answer::Task(job.task(call.contacted_node(cluster), "imgcopy", "")))
}

/// What a call wants from another server, if the caller may have the node contact one.
pub fn requested_download(cluster: &Cluster, call: &Call) -> Result<Download> {
    let may = |path: &str, privilege| cluster.may(&call.caller, path, privilege);
    let administers = may("/", "Sys.Audit") && may("/", "Sys.Modify");
    if !administers && !may(&format!("/nodes/{}", call.node()), "Sys.AccessNetwork") {
        return Err(Error::denied());
    }
    Ok(Download {
        url: call.text("url").to_owned(),
        reach: Reach::of(cluster),
        algorithm: call.get("checksum-algorithm").map(Into::into),
        compression: call.get("compression").map(Into::into),
        verify_certificates: call.optional_flag("verify-certificates").unwrap_or(true),
        authority: cluster.certificates.get(tls::AUTHORITY).cloned().unwrap_or_default(),
    })
}

fn download(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let download = requested_download(cluster, call)?;
    let destination = Destination::of(cluster, call)?;
    let name = destination.name.clone();
    let existing = cluster.volumes.get(&destination.key).map(|volume| volume.checksums.clone());
    let first_log_line = format!("downloading {} to {}", download.url, destination.path);
    let job = Job::after(async move {
        let Destination { content, path, expected, .. } = &destination;
        refuse_if!(download.compression.is_some() && content != "iso", "decompression not supported for {content}");
        if let Some(checksums) = existing {
            refuse_if!(expected.is_none(), "refusing to override existing file '{path}'");
            destination.verify(&checksums)?;
            return Ok(Box::new(|_: &mut Cluster| Ok(JobOutcome::default())) as FinalStep);
        }
        let fetched = download.fetch().await?.unwrap_or_else(|| destination.simulate_download());
        destination.verify(&fetched.checksums)?;
        Ok(Box::new(move |cluster: &mut Cluster| destination.store(cluster, fetched.file)) as FinalStep)
    });
    Ok(Answer::Task(job.logging(first_log_line).task(call.node(), "download", name)))
}

fn pull(cluster: &mut Cluster, call: &Call) -> Result<Answer> {
    let reference = call.text("reference").to_owned();
    let name = format!("{}.tar", call.get("filename").unwrap_or(&reference));
    let Destination { key, name, content, format, .. } = Destination::named(cluster, call, "vztmpl", &name)?;
    refuse_if!(cluster.volumes.get(&key).is_some(), "refusing to override existing file '{name}'");
    let reach = Reach::of(cluster);
    let job = Job::after(async move {
        let (repository, tag) = reference.rsplit_once(':').unwrap_or_default();
        let image = Some(Box::new(Repository::new(repository, reach).image(tag).await?));
        Ok(Box::new(move |cluster: &mut Cluster| {
            cluster.check_room(&key.location, SIMULATED_SIZE)?;
            let volid = format!("{}:{}", key.location.storage, key.short_name);
            let (format, size, created) = (format.into(), SIMULATED_SIZE, now());
            cluster.volumes.insert(key, Volume { volid, content, format, size, created, image, ..Volume::default() });
            Ok(JobOutcome::default())
        }) as FinalStep)
    });
    Ok(Answer::Task(job.task(call.node(), "ociregistrypull", name)))
}
