//! The descriptions of parameters that several builtins have.

pub const TRIGGER_MODE: &str = "With `TRIGGER_MODE_MANUAL`, a change waits for your trigger. By default, `trigger_mode()` decides.";
pub const AUTO_INIT: &str = "Whether the resource runs when kilter starts.";
pub const RESOURCE_DEPS: &str = "The resources that must be ready before this one first runs.";
pub const LINKS: &str = "URLs to show with the resource.";
pub const LABELS: &str = "The groups under which the UI lists the resource.";
pub const POD_READINESS: &str = "When the pods count as ready: `'wait'` until they are, `'succeeded'` once they have finished, or `'ignore'` them. By default, the kind of workload decides.";
pub const LIVE_UPDATE: &str =
    "Steps that copy changed files into the running container, which spares a rebuild.";
pub const DIR: &str = "The folder in which the command runs. By default, the Tiltfile's.";
pub const ENV: &str = "Variables to add to the command's environment.";
pub const WINDOWS: &str = "The command for Windows. kilter ignores it.";
pub const NO_EFFECT: &str = "Has no effect in kilter.";

pub const FIRST_TRY: &str = "The seconds to wait before the first try.";
pub const ONE_TRY: &str = "The seconds after which one try has failed.";
pub const BETWEEN_TRIES: &str =
    "The seconds between tries. Until the first success, kilter tries more often.";
pub const SUCCESSES: &str = "How many tries in a row must pass for the server to be ready.";
pub const FAILURES: &str = "How many tries in a row must fail for it to stop being ready.";
pub const WORDS: &str = "The program and its arguments. No shell reads them.";
pub const SERVER_PORT: &str = "The server's port.";
pub const SERVER_HOST: &str = "The server's name or address.";
pub const SCHEME: &str = "`http` or `https`. Certificates are not checked.";
pub const URL_PATH: &str = "The path to ask for.";

pub const API_VERSION_PATTERN: &str = "A regular expression for the object's `apiVersion`.";
pub const KIND_PATTERN: &str = "A regular expression for the object's kind.";
pub const NAME_PATTERN: &str = "A regular expression for the object's name.";
pub const NAMESPACE_PATTERN: &str = "A regular expression for the object's namespace.";
