//! A project in a fresh folder, with XDG folders of its own, and the real binary to run in it.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const KILTER: &str = env!("CARGO_BIN_EXE_kilter");
/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub struct Project {
    root: TempDir,
    pub dir: PathBuf,
    env: Vec<(String, String)>,
    /// Its own namespace on the rig, if it has one.
    pub namespace: Option<String>,
    outputs: AtomicU32,
}

impl Project {
    /// With no cluster and no Docker in reach.
    pub fn new(tiltfile: &str) -> Self {
        let root = tempfile::Builder::new().prefix("kilter-").tempdir().unwrap();
        let base = root.path().canonicalize().unwrap();
        let mut project = Self {
            root,
            dir: base.join("project"),
            env: Vec::new(),
            namespace: None,
            outputs: 0.into(),
        };
        for name in ["CONFIG_HOME", "CACHE_HOME", "STATE_HOME", "DATA_HOME", "RUNTIME_DIR"] {
            let dir = base.join(name[..3].to_lowercase());
            fs::create_dir(&dir).unwrap();
            project.set_env(&format!("XDG_{name}"), dir.to_str().unwrap());
        }
        project.set_env("KUBECONFIG", base.join("no-kubeconfig").to_str().unwrap());
        project.set_env("DOCKER_HOST", &format!("unix://{}/no-docker", base.display()));
        project.write("Tiltfile", tiltfile);
        project
    }

    /// With the rig's Docker, and a namespace of its own as its context's default. The Tiltfile
    /// must still say `allow_k8s_contexts('rig')`.
    pub fn on_rig(tiltfile: &str) -> Self {
        let mut project = Self::new(tiltfile);
        project.set_env("DOCKER_HOST", &rig_docker());
        let kubeconfig = project.scratch("kubeconfig");
        fs::copy(std::env::var("KUBECONFIG").expect("the rig's environment"), &kubeconfig).unwrap();
        project.set_env("KUBECONFIG", kubeconfig.to_str().unwrap());
        assert_eq!(project.kubectl("config current-context"), "rig", "this is not the rig");
        let namespace = format!("test-{:08x}", fastrand::u32(..));
        project.kubectl(&format!("create namespace {namespace}"));
        project.kubectl(&format!("config set-context --current --namespace {namespace}"));
        project.namespace = Some(namespace);
        // Pods are refused until the namespace has its service account.
        until("the service account", || project.sh("kubectl get sa default").status.success());
        project
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.into(), value.into()));
    }

    pub fn env(&self) -> &[(String, String)] {
        &self.env
    }

    pub fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.dir.join(file)
    }

    /// A path outside the project, which is removed with it.
    pub fn scratch(&self, file: &str) -> PathBuf {
        self.dir.with_file_name(file)
    }

    pub fn write(&self, file: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Empty if it is missing.
    pub fn read(&self, file: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(file)).unwrap_or_default()).into_owned()
    }

    /// The pids that scripts have written to this file, one on each line.
    pub fn pids(&self, file: &str) -> Vec<u32> {
        self.read(file).lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// The last pid in this file, once there is one. A script that starts more than once must
    /// append its pid, since one that is ended just after `>` leaves the file empty.
    #[track_caller]
    pub fn pid(&self, file: &str) -> u32 {
        let mut pid = None;
        until(&format!("a pid in {file}"), || {
            pid = self.pids(file).pop();
            pid.is_some()
        });
        pid.unwrap()
    }

    /// Any program, in the project's folder and environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let colors = ["NO_COLOR", "FORCE_COLOR", "CLICOLOR_FORCE", "GITHUB_ACTIONS", "GITLAB_CI"];
        for inherited in ["KILTER_SOCKET", "TILT_PORT", "TILT_HOST", "CI"].into_iter().chain(colors)
        {
            command.env_remove(inherited);
        }
        command.current_dir(&self.dir).envs(self.env.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// Runs kilter to its end. `args` are split as a shell would.
    pub fn run(&self, args: &str) -> Output {
        self.start(args).wait()
    }

    /// As [`Self::run`], for a command that must succeed. Returns its stdout.
    #[track_caller]
    pub fn ok(&self, args: &str) -> String {
        self.run(args).expect_code(0).stdout
    }

    /// As [`Self::run`], for a command that must exit 1. Returns all its output.
    #[track_caller]
    pub fn fails(&self, args: &str) -> String {
        self.run(args).expect_code(1).all()
    }

    /// A shell script, in which `$KILTER` is the binary.
    pub fn sh(&self, script: &str) -> Output {
        self.spawn(self.command("sh").args(["-c", script]).env("KILTER", KILTER)).wait()
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.sh(&format!("kubectl {args}")).expect_code(0).stdout.trim().to_owned()
    }

    /// Starts kilter and leaves it running.
    pub fn start(&self, args: &str) -> Running {
        self.spawn(self.command(KILTER).args(shlex::split(args).unwrap()))
    }

    /// `kilter up --stream`, once it answers on its socket.
    pub fn up(&self) -> Running {
        let running = self.start("up --stream");
        running.until("kilter to listen", || self.run("status").status.success());
        running
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        let number = self.outputs.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] =
            ["out", "err"].map(|kind| self.root.path().join(format!("{number}.{kind}")));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Running { child: command.spawn().unwrap(), stdout, stderr }
    }

    /// A resource as `kilter status --json` shows it, or null.
    pub fn status(&self, name: &str) -> Value {
        let status: Value =
            serde_json::from_str(&self.run("status --json").stdout).unwrap_or_default();
        let mut resources = status["resources"].as_array().into_iter().flatten();
        resources.find(|resource| resource["name"] == name).cloned().unwrap_or_default()
    }

    /// Waits until `status --json` gives this field of this resource this value.
    #[track_caller]
    pub fn await_status(&self, name: &str, field: &str, value: &str) -> Value {
        let mut status = Value::Null;
        let reached = poll(|| {
            status = self.status(name);
            status[field] == value
        });
        assert!(
            reached,
            "{name}.{field} never became {value}: {status:#}\n{}",
            self.run("logs").all()
        );
        status
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if let Some(namespace) = &self.namespace {
            self.sh("kubectl delete all --all --grace-period=1 --wait=false");
            self.sh(&format!("kubectl delete namespace {namespace} --wait=false"));
        }
    }
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}", self.all());
        self
    }
}

/// A process of the test's own. Dropping it ends it.
pub struct Running {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far.
    pub fn output(&self) -> String {
        text(&self.stdout) + &text(&self.stderr)
    }

    pub fn count(&self, text: &str) -> usize {
        self.output().matches(text).count()
    }

    #[track_caller]
    pub fn await_output(&self, text: &str) {
        self.await_count(text, 1);
    }

    #[track_caller]
    pub fn await_count(&self, text: &str, times: usize) {
        self.until(&format!("{text:?} {times} times"), || self.count(text) >= times);
    }

    /// As [`until`], and a failure shows the output.
    #[track_caller]
    pub fn until(&self, what: &str, condition: impl FnMut() -> bool) {
        assert!(poll(condition), "timed out waiting for {what}. Output:\n{}", self.output());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        assert!(self.await_exit(), "it never ended. Output:\n{}", self.output());
        let status = self.child.wait().unwrap();
        Output { status, stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }

    /// As Ctrl-C does.
    #[track_caller]
    pub fn quit(self) -> Output {
        self.signal(Signal::INT);
        self.wait()
    }

    fn await_exit(&mut self) -> bool {
        poll(|| self.child.try_wait().unwrap().is_some())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

/// The address of the rig's engine.
pub fn rig_docker() -> String {
    std::env::var("DOCKER_HOST").expect("the rig's environment")
}

fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub fn poll(mut condition: impl FnMut() -> bool) -> bool {
    let (began, mut pause) = (Instant::now(), Duration::from_millis(1));
    while !condition() {
        if began.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(100));
    }
    true
}

#[track_caller]
pub fn until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(condition), "timed out waiting for {what}");
}

/// It exists, and is no zombie.
pub fn is_alive(pid: u32) -> bool {
    let state = Command::new("ps").args(["-o", "state=", "-p", &pid.to_string()]).output().unwrap();
    state.stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

/// A loopback port that was free a moment ago, below those that the kernel hands out by itself.
pub fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(20000..32000));
    ports
        .into_iter()
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// The body at this path of a loopback port, or `None` if nothing answers.
pub fn http_get(port: u16, path: &str) -> Option<String> {
    use std::io::{Read, Write};
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    Some(reply.split_once("\r\n\r\n")?.1.to_owned())
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
