//! Web servers on the rig's cluster: their files, their Tiltfile, and asking what they serve.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use crate::{
    process::{Running, output},
    table::Figure,
    trial::{Trial, free_port},
};

pub const BASE: &str = "localhost:5001/base";
pub const SERVE: &str = r#"CMD ["httpd", "-f", "-p", "8000", "-h", "/www"]"#;

/// One running web server, whose files are in `web`.
pub struct Site {
    pub up: Running,
    pub port: u16,
    _namespace: Namespace,
}

impl Site {
    pub fn up(trial: &Trial, live_update: &str) -> Result<Self> {
        write_server(trial, "web", &trial.name)?;
        Self::up_as_written(trial, live_update)
    }

    /// `web` has its Dockerfile already, and a page that holds the trial's name.
    pub fn up_as_written(trial: &Trial, live_update: &str) -> Result<Self> {
        let (_namespace, port) = (Namespace::new(trial)?, free_port()?);
        write_tiltfile(
            trial,
            &format!("deploy('web', {live_update}, port_forwards='{port}:8000')"),
        )?;
        let mut site = Self { up: trial.up()?, port, _namespace };
        site.until_served(&trial.name)?;
        sleep(Duration::from_secs(1));
        Ok(site)
    }

    pub fn edit(&mut self, trial: &Trial, run: usize) -> Result<()> {
        let content = format!("edit {run} of {}", trial.name);
        trial.write("web/page", &content)?;
        self.until_served(&content)
    }

    fn until_served(&mut self, text: &str) -> Result<()> {
        let is_served = || page(self.port).is_some_and(|reply| reply.contains(text));
        self.up.until(&format!("the page has {text:?}"), is_served)
    }

    /// Times from `edit` until a shell's `condition` holds in the pod. A shell there waits for it, since
    /// asking again and again from here would take the machine from a large sync.
    pub fn time_arrival(
        &self,
        trial: &mut Trial,
        figure: Figure,
        condition: &str,
        edit: impl FnOnce(&Trial) -> Result<()>,
    ) -> Result<()> {
        let script = format!("echo; until {condition}; do usleep 5000; done; echo");
        let mut waiting = Command::new("kubectl");
        waiting.args(["exec", "--namespace", &trial.name, "deployment/web", "--"]);
        waiting.args(["timeout", "120", "sh", "-c", &script]).stdout(Stdio::piped());
        let mut child = waiting.spawn()?;
        let mut said = child.stdout.take().context("no pipe")?;
        let _waiting = Running { child, log: self.up.log.clone(), started: Instant::now() };
        let mut await_line = || {
            let is_said = said.read(&mut [0])? == 1;
            ensure!(is_said, "gave up waiting until {condition}:\n{}", self.up.last_lines());
            anyhow::Ok(())
        };
        await_line()?;
        trial.time(figure, |trial| edit(trial).and_then(|()| await_line()))
    }
}

/// The reply ends at its stated length, since a forward can take a second to pass on the close.
pub fn page(port: u16) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
    stream.write_all(b"GET /page HTTP/1.0\r\n\r\n").ok()?;
    let (mut stream, mut reply) = (BufReader::new(stream), String::new());
    while !reply.ends_with("\r\n\r\n") {
        stream.read_line(&mut reply).ok().filter(|length| *length > 0)?;
    }
    let length = reply.lines().find_map(|line| line.strip_prefix("Content-Length: "))?;
    stream.take(length.parse().ok()?).read_to_string(&mut reply).ok()?;
    Some(reply)
}

/// The Dockerfile names the page too, so that nothing of an earlier build can be used.
pub fn write_server(trial: &Trial, folder: &str, page: &str) -> Result<()> {
    let dockerfile = format!("FROM {BASE}\nLABEL first={page:?}\nCOPY . /www\n{SERVE}\n");
    trial.write(&format!("{folder}/Dockerfile"), dockerfile)?;
    trial.write(&format!("{folder}/page"), page)
}

/// `deploy` builds the folder of that name and runs it.
pub fn write_tiltfile(trial: &Trial, calls: &str) -> Result<()> {
    let library = "
allow_k8s_contexts('rig')

def deploy(name, live_update=[], replicas=1, **options):
    image = NAMESPACE + '-' + name
    namespace = k8s_namespace() if os.getenv('KILTER_INSTANCE') else NAMESPACE
    docker_build(image, name, live_update=live_update)
    pod = {'terminationGracePeriodSeconds': 0, 'containers': [{'name': name, 'image': image}]}
    k8s_yaml(encode_yaml({
        'apiVersion': 'apps/v1', 'kind': 'Deployment',
        'metadata': {'name': name, 'namespace': namespace},
        'spec': {'replicas': replicas, 'selector': {'matchLabels': {'app': name}},
                 'template': {'metadata': {'labels': {'app': name}}, 'spec': pod}},
    }))
    k8s_resource(name, **options)
";
    trial.write("Tiltfile", format!("NAMESPACE = '{}'\n{library}\n{calls}\n", trial.name))
}

/// Bytes that do not compress.
pub fn noise(size: usize, seed: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Dropping it deletes the namespace, and the images that are named after it.
pub struct Namespace(String);

impl Namespace {
    pub fn new(trial: &Trial) -> Result<Self> {
        output("kubectl", &["create", "namespace", &trial.name])?;
        Ok(Self(trial.name.clone()))
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        output("kubectl", &["delete", "deployments,pods", "--all", "--namespace", &self.0]).ok();
        output("kubectl", &["delete", "namespace", "--wait=false", &self.0]).ok();
        let all =
            output("docker", &["images", "--format={{.Repository}}:{{.Tag}}"]).unwrap_or_default();
        let own = all.lines().filter(|image| image.contains(&self.0));
        output("docker", &Vec::from_iter(["rmi"].into_iter().chain(own))).ok();
    }
}
