//! Jobs that run on Docker Compose.

use anyhow::Result;

use crate::{site::BASE, table::Figure, trial::Trial};

pub fn ten_services(trial: &mut Trial) -> Result<()> {
    let service = |n| {
        format!("  web{n}:\n    image: {BASE}\n    command: httpd -f\n    stop_signal: SIGKILL\n")
    };
    trial
        .write("compose.yaml", format!("services:\n{}", String::from_iter((0..10).map(service))))?;
    trial.write("Tiltfile", "docker_compose('compose.yaml')")?;
    for _ in 0..trial.runs {
        let took = trial.run(&["ci"]);
        trial.run(&["down"])?;
        trial.record_time(Figure::time("Compose, 10 services: cold `ci`", 1.5), took?);
    }
    Ok(())
}
