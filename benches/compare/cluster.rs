//! Jobs that build images and deploy them to the rig's cluster.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    process::{Running, output},
    table::Figure,
    trial::{Trial, free_port},
};

pub const BASE: &str = "localhost:5001/base";
/// Lets the engine and the cluster finish with one run before the next is timed.
const SETTLE: Duration = Duration::from_secs(1);

pub fn live_update(trial: &mut Trial) -> Result<()> {
    let mut site = Site::up(trial, "[sync('web', '/www')]")?;
    for run in 0..trial.runs {
        trial.time(Figure::time("live update: save until the pod serves it", 8.0), |trial| {
            site.edit(trial, run)
        })?;
    }
    for _ in 0..trial.runs * 10 {
        let began = Instant::now();
        ensure!(request(site.port, "GET /page").is_some(), "the forward dropped a request");
        trial.record_time(Figure::time("one request through a port-forward", 1.0), began.elapsed());
    }
    trial.record(
        Figure::new("peak memory with one deployed service", "MB", 4.0),
        site.up.usage().peak_memory(),
    );
    Ok(())
}

pub fn bulk_live_update(trial: &mut Trial) -> Result<()> {
    const FILES: usize = 5000;
    // It counts the files that hold the text in the query.
    let count = r"#!/bin/sh
printf 'Content-Length: 4\r\n\r\n%4d' $(cat /www/many/*/* | grep -c $QUERY_STRING)";
    trial.write("web/cgi-bin/count", count)?;
    fs::set_permissions(trial.path("web/cgi-bin/count"), fs::Permissions::from_mode(0o755))?;
    let mut site = Site::up(trial, "[sync('web', '/www')]")?;
    for run in 0..trial.runs {
        let text = format!("edit-{run}");
        let path = |file: usize| format!("many/{:02}/{file:04}.js", file / 100);
        trial.time(Figure::plain("live update: 5,000 changed files"), |trial| {
            for file in 0..FILES {
                trial.write(&format!("web/{}", path(file)), format!("{text}\n{:1000}\n", ""))?;
            }
            site.until(&format!("GET /{}", path(FILES - 1)), &text)?;
            site.until(&format!("GET /cgi-bin/count?{text}"), &format!("\n{FILES}"))
        })?;

        let size = 100_000_000 + run;
        trial.write("../large", noise(size, run))?;
        trial.time(Figure::plain("live update: one file of 100 MB"), |trial| {
            fs::rename(trial.path("../large"), trial.path("web/large"))?;
            site.until("HEAD /large", &format!(": {size}\r\n"))
        })?;
    }
    Ok(())
}

pub fn rebuild(trial: &mut Trial) -> Result<()> {
    let mut site = Site::up(trial, "[]")?;
    for run in 0..trial.runs {
        sleep(SETTLE);
        trial.time(Figure::time("rebuild: save until the new pod serves it", 1.1), |trial| {
            site.edit(trial, run)
        })?;
    }
    Ok(())
}

pub fn large_context(trial: &mut Trial) -> Result<()> {
    let _namespace = Namespace::new(trial)?;
    for file in 0..5000 {
        trial.write(&format!("web/data/{}/{file}", file / 100), noise(40_000, file))?;
    }
    trial.write("web/page", &trial.name)?;
    trial.write("web/Dockerfile", format!("FROM {BASE}\nCOPY data /data\nCOPY page /page\n"))?;
    // No pod is started, as that would only take the machine from the next build.
    write_tiltfile(trial, "deploy('web', replicas=0, pod_readiness='ignore')")?;

    let applied = trial.path("../applied");
    let mut watch = Command::new("kubectl");
    watch.args(["get", "deployments", "--watch", "--namespace", &trial.name]);
    watch
        .arg(r#"--output=jsonpath={.metadata.generation}{"\n"}"#)
        .stdout(fs::File::create(&applied)?);
    let _watch = Running { child: watch.spawn()?, log: applied.clone(), started: Instant::now() };
    let has_generation = |wanted: usize| {
        fs::read_to_string(&applied)
            .is_ok_and(|it| it.lines().any(|line| line.parse() == Ok(wanted)))
    };
    let mut up = trial.up()?;
    up.until("the first apply", || has_generation(1))?;
    for run in 0..trial.runs {
        sleep(SETTLE);
        trial.time(
            Figure::time("200 MB context, one file changed: save until applied", 4.0),
            |trial| {
                trial.write("web/page", format!("{} {run}", trial.name))?;
                up.until("it is applied", || has_generation(run + 2))
            },
        )?;
    }
    Ok(())
}

pub fn ten_services(trial: &mut Trial) -> Result<()> {
    let cold = Figure::time("10 services: cold `ci`", 1.3);
    services(trial, 10, cold, Figure::time("10 services: `ci` again, nothing changed", 10.0))
}

pub fn hundred_services(trial: &mut Trial) -> Result<()> {
    let cold = Figure::plain("100 services: cold `ci`");
    services(trial, 100, cold, Figure::plain("100 services: `ci` again, nothing changed"))
}

fn services(trial: &mut Trial, count: usize, cold: Figure, again: Figure) -> Result<()> {
    let _namespace = Namespace::new(trial)?;
    write_tiltfile(trial, &format!("[deploy('web%d' % n) for n in range({count})]"))?;
    for run in 0..trial.runs {
        for n in 0..count {
            write_server(trial, &format!("web{n}"), &format!("{} {run} {n}", trial.name))?;
        }
        sleep(SETTLE);
        trial.record_time(cold, trial.run(&["ci"])?);
        trial.record_time(again, trial.run(&["ci"])?);
        trial.run(&["down"])?;
        output("kubectl", &["delete", "pods", "--all", "--namespace", &trial.name])?;
    }
    Ok(())
}

/// One running web server, whose files are in `web`.
struct Site {
    up: Running,
    port: u16,
    _namespace: Namespace,
}

impl Site {
    fn up(trial: &Trial, live_update: &str) -> Result<Self> {
        let (_namespace, port) = (Namespace::new(trial)?, free_port()?);
        write_server(trial, "web", &trial.name)?;
        write_tiltfile(
            trial,
            &format!("deploy('web', {live_update}, port_forwards='{port}:8000')"),
        )?;
        let mut site = Self { up: trial.up()?, port, _namespace };
        site.until("GET /page", &trial.name)?;
        sleep(Duration::from_secs(1));
        Ok(site)
    }

    fn edit(&mut self, trial: &Trial, run: usize) -> Result<()> {
        let content = format!("edit {run} of {}", trial.name);
        trial.write("web/page", &content)?;
        self.until("GET /page", &content)
    }

    fn until(&mut self, line: &str, text: &str) -> Result<()> {
        let is_served = || request(self.port, line).is_some_and(|reply| reply.contains(text));
        self.up.until(&format!("{line} gives {text:?}"), is_served)
    }
}

/// The reply ends at its stated length, since a forward can take a second to pass on the close.
fn request(port: u16, line: &str) -> Option<String> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
    stream.write_all(format!("{line} HTTP/1.0\r\n\r\n").as_bytes()).ok()?;
    let (mut stream, mut reply) = (BufReader::new(stream), String::new());
    while !reply.ends_with("\r\n\r\n") {
        stream.read_line(&mut reply).ok().filter(|length| *length > 0)?;
    }
    if line.starts_with("GET") {
        let length = reply.lines().find_map(|line| line.strip_prefix("Content-Length: "))?;
        stream.take(length.parse().ok()?).read_to_string(&mut reply).ok()?;
    }
    Some(reply)
}

fn write_server(trial: &Trial, folder: &str, page: &str) -> Result<()> {
    let serve = r#"CMD ["httpd", "-f", "-p", "8000", "-h", "/www"]"#;
    trial.write(&format!("{folder}/Dockerfile"), format!("FROM {BASE}\nCOPY . /www\n{serve}\n"))?;
    trial.write(&format!("{folder}/page"), page)
}

/// `deploy` builds the folder of that name and runs it.
fn write_tiltfile(trial: &Trial, calls: &str) -> Result<()> {
    let library = "
allow_k8s_contexts('rig')

def deploy(name, live_update=[], replicas=1, **options):
    image = NAMESPACE + '-' + name
    docker_build(image, name, live_update=live_update)
    pod = {'terminationGracePeriodSeconds': 0, 'containers': [{'name': name, 'image': image}]}
    k8s_yaml(encode_yaml({
        'apiVersion': 'apps/v1', 'kind': 'Deployment',
        'metadata': {'name': name, 'namespace': NAMESPACE},
        'spec': {'replicas': replicas, 'selector': {'matchLabels': {'app': name}},
                 'template': {'metadata': {'labels': {'app': name}}, 'spec': pod}},
    }))
    k8s_resource(name, **options)
";
    trial.write("Tiltfile", format!("NAMESPACE = '{}'\n{library}\n{calls}\n", trial.name))
}

/// Bytes that do not compress.
fn noise(size: usize, seed: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Dropping it deletes the namespace, and the images that are named after it.
struct Namespace(String);

impl Namespace {
    fn new(trial: &Trial) -> Result<Self> {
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
