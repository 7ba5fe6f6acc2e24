//! The user's own programs: an editor and a browser.

use std::{
    env,
    path::Path,
    process::{Command, Stdio},
};

/// The first of these variables that is set, as words.
fn from_env(names: &[&str], default: &str) -> Command {
    let words = |name: &&str| shlex::split(&env::var(name).ok()?).filter(|words| !words.is_empty());
    let words = names.iter().find_map(words).unwrap_or_else(|| vec![default.into()]);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// `file` is absolute, so that it cannot be taken for an option.
pub fn editor(file: &Path, line: u32) -> Command {
    let mut command = from_env(&["EDITOR", "VISUAL"], "vi");
    let place = format!("{}:{line}", file.display());
    let program = Path::new(command.get_program()).file_name().unwrap_or_default().to_owned();
    match program.to_str().unwrap_or_default() {
        "code" | "code-insiders" | "codium" | "cursor" => command.args(["--goto", &place]),
        "hx" | "helix" | "subl" | "zed" => command.arg(place),
        "idea" | "goland" | "pycharm" => command.args(["--line", &line.to_string()]).arg(file),
        _ => command.arg(format!("+{line}")).arg(file),
    };
    command
}

pub async fn browse(url: String) -> Result<(), String> {
    let url =
        if url.contains("://") && !url.starts_with('-') { url } else { format!("http://{url}") };
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = tokio::process::Command::from(from_env(&["BROWSER"], opener));
    command
        .arg(&url)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    match command.status().await {
        Ok(status) if status.success() => Ok(()),
        _ => Err(format!("Cannot open a browser for {url}: set BROWSER")),
    }
}
