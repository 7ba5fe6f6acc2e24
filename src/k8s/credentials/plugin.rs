//! Runs a kubeconfig's credential plugin. Its stderr is passed on as it comes, and its stdout is read
//! as credentials. kube's own runner can only hide stderr or give away the terminal.

use std::{io::Write, pin::pin, process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::FutureExt;
use jiff::Timestamp;
use kube::config::ExecConfig;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    time::{sleep, timeout},
};
use x509_cert::{Certificate, der::Decode};

use super::{Credentials, Prompts};
use crate::{formats::yaml, k8s::manifest::text};

/// How long stderr is read after the exit. A browser that the plugin opened may hold it for ever.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// A plugin that still runs this long after its last words is waiting for the user.
const WAITING_AFTER: Duration = Duration::from_secs(3);
/// How much of stderr an error quotes.
const MAX_QUOTED: usize = 16 << 10;

pub async fn run(exec: &ExecConfig, prompts: &Prompts) -> Result<Credentials> {
    let name = exec.command.as_deref().context("the credential plugin has no command")?;
    let mut child = command(name, exec).spawn().map_err(|error| {
        let hint = exec.install_hint.as_ref().map(|hint| format!(". {}", hint.trim()));
        anyhow!("cannot run the credential plugin {name}: {error}{}", hint.unwrap_or_default())
    })?;
    let (stderr, mut said) = (child.stderr.take().expect("it is piped"), Vec::new());
    let output = {
        let mut relay = pin!(relay(stderr, prompts, &mut said).fuse());
        let mut output = pin!(child.wait_with_output());
        tokio::select! {
            () = &mut relay => output.await?,
            output = &mut output => timeout(LAST_WORDS, relay).map(|_| output).await?,
        }
    };
    if !output.status.success() {
        let why = String::from_utf8_lossy(said.trim_ascii()).into_owned();
        let why = if why.is_empty() { output.status.to_string() } else { why };
        *prompts.complaint.lock() = said;
        bail!("the credential plugin {name} failed: {why}");
    }
    prompts.complaint.lock().clear();
    read(&output.stdout).with_context(|| format!("the credential plugin {name} gave no login"))
}

/// It is no child of a keeper, which would end a browser that the plugin has opened.
fn command(name: &str, exec: &ExecConfig) -> Command {
    let mut request = json!({
        "apiVersion": exec.api_version, "kind": "ExecCredential", "spec": {"interactive": false},
    });
    if let Some(cluster) = &exec.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let vars = exec.env.iter().flatten().filter_map(|var| var.get("name").zip(var.get("value")));
    let mut command = Command::new(name);
    command.args(exec.args.iter().flatten()).envs(vars);
    command.env("KUBERNETES_EXEC_INFO", request.to_string()).kill_on_drop(true);
    // A plugin that read the keyboard would fight the UI for it.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A plugin that fails is run every few seconds, so what only repeats its last failure is held back.
/// If the plugin then waits, those words were a prompt, and are shown after all.
async fn relay(mut stderr: ChildStderr, prompts: &Prompts, said: &mut Vec<u8>) {
    let (mut shown, mut buffer) = (None, [0; 4096]);
    loop {
        let size = tokio::select! {
            biased;
            read = stderr.read(&mut buffer) => match read {
                Ok(size @ 1..) => size,
                _ => return,
            },
            () = sleep(WAITING_AFTER), if shown.is_none() && !said.is_empty() => 0,
        };
        if said.len() < MAX_QUOTED {
            said.extend(&buffer[..size]);
        }
        let _nobody_reads = match &mut shown {
            None if size > 0 && prompts.complaint.lock().starts_with(said) => continue,
            None => shown.insert((prompts.open)()).write_all(said),
            Some(out) => out.write_all(&buffer[..size]),
        };
    }
}

fn read(stdout: &[u8]) -> Result<Credentials> {
    // The parser's message could quote the secret.
    let answer = yaml::decode_stream(&String::from_utf8_lossy(stdout)).ok();
    let answer = answer.and_then(|mut all| all.pop()).context("it printed no JSON")?;
    let field = |name: &str| {
        Some(text(&answer, &format!("/status/{name}")).to_owned()).filter(|it| !it.is_empty())
    };
    let (token, identity) =
        (field("token"), field("clientCertificateData").zip(field("clientKeyData")));
    ensure!(
        token.is_some() || identity.is_some(),
        "it printed no token, nor a certificate and key"
    );
    let stated = field("expirationTimestamp").map(|time| time.parse()).transpose();
    let stated = stated.context("its expirationTimestamp is no time")?;
    let certified = identity.as_ref().and_then(|(certificate, _)| end_of(certificate));
    Ok(Credentials { token, identity, expires: stated.into_iter().chain(certified).min() })
}

fn end_of(certificate: &str) -> Option<Timestamp> {
    let der = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
    let end = Certificate::from_der(&der).ok()?.tbs_certificate().validity().not_after;
    Timestamp::UNIX_EPOCH.checked_add(end.to_unix_duration()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_expire_with_their_certificate_unless_they_say_sooner() {
        let make = "req -x509 -newkey rsa:2048 -nodes -keyout /dev/null -subj /CN=me -days 1";
        let made = std::process::Command::new("openssl").args(make.split(' ')).output().unwrap();
        let certificate = String::from_utf8(made.stdout).unwrap();
        let hours_left = |stated_hours: Option<u64>| {
            let stated = stated_hours.map(|hours| Timestamp::now() + Duration::from_hours(hours));
            let answer = json!({"status": {
                "clientCertificateData": certificate, "clientKeyData": "key",
                "expirationTimestamp": stated,
            }});
            let expires = read(answer.to_string().as_bytes()).unwrap().expires.unwrap();
            Timestamp::now().duration_until(expires).as_hours() + 1
        };
        assert_eq!([None, Some(2), Some(100)].map(hours_left), [24, 2, 24]);
    }

    #[test]
    fn a_bad_answer_is_not_quoted() {
        for answer in ["", "{secret", "secret", r#"{"status": {"clientKeyData": "secret"}}"#] {
            let error = format!("{:#}", read(answer.as_bytes()).err().unwrap());
            assert!(error.starts_with("it printed no") && !error.contains("secret"), "{error}");
        }
    }
}
