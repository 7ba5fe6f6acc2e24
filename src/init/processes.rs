//! Writes a `local_resource` for each process of a Procfile, or else for each `package.json` that has
//! a script to serve with.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use serde_json::Value;

use super::{
    names::{Likeness, is_among, slug},
    ports::Ports,
    survey::{Survey, folder, name, read},
    text::{self, call, quote, section, suggestions},
};

const SCRIPTS: [&str; 4] = ["dev", "start:dev", "serve", "start"];
const LOCK_FILES: [(&str, &str); 5] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("bun.lock", "bun"),
    ("bun.lockb", "bun"),
    ("package-lock.json", "npm"),
];
/// A script that calls one of these runs the whole project in another way.
const RUNNERS: &str = "tilt kilter docker docker-compose skaffold";
/// The 5000 of other Procfile runners is taken on macOS.
const FIRST_PORT: u16 = 5100;

/// `built` are the Dockerfiles in use. If there are any, the project runs in containers, and its
/// processes are only suggested. Otherwise their names are added to `names`.
pub fn write(
    survey: &Survey,
    built: &[PathBuf],
    names: &mut HashSet<String>,
    ports: &mut Ports,
) -> String {
    let mut writer =
        Writer { survey, names: names.clone(), installs: Vec::new(), lines: Vec::new() };
    let procfile = ["Procfile.dev", "Procfile"].iter().find_map(|it| read(&survey.root.join(it)));
    let processes = procfile.iter().flat_map(|text| text.lines()).filter_map(process).collect_vec();
    processes.iter().for_each(|(name, cmd)| writer.process(name, cmd, ports));
    if processes.is_empty() {
        let is_contained = |dir: &Path| {
            let is_namesake = |it: &String| Likeness::of(name(dir), it).is_some();
            built.iter().any(|file| file.starts_with(dir))
                || !built.is_empty() && names.iter().any(is_namesake)
        };
        let packages = survey.named(|name| name == "package.json").map(folder);
        let servers = packages.filter_map(|dir| Some((dir, script(dir)?))).collect_vec();
        // The script of a workspace starts those of its members.
        let is_member =
            |dir: &Path| servers.iter().any(|(it, _)| *it != dir && dir.starts_with(it));
        let outermost = servers.iter().filter(|(dir, _)| !is_member(dir) && !is_contained(dir));
        outermost.for_each(|(dir, script)| writer.package(dir, script));
    }
    if !built.is_empty() {
        return suggestions("These could run on this machine, outside a container:", writer.lines);
    }
    *names = writer.names;
    let heading =
        "# Run processes on this machine. To restart one when its files change, give it `deps`.";
    // Other Procfile runners read that file. It is not in every checkout, and may hold anything.
    let has_env = !processes.is_empty() && survey.root.join(".env").is_file();
    let env = has_env.then(|| "load('ext://dotenv', 'dotenv')\ndotenv()".to_owned());
    text::paragraphs([
        suggestions("To give the processes the variables of .env:", env),
        section(heading, writer.lines),
        unreadable(survey),
    ])
}

fn unreadable(survey: &Survey) -> String {
    let why = |file: &Path| {
        let error = serde_json::from_str::<Value>(&read(file)?).err()?;
        Some(format!("{}: {error}", text::path(file, &survey.root)))
    };
    suggestions(
        "These are not valid JSON:",
        survey.named(|it| it == "package.json").filter_map(why),
    )
}

fn process(line: &str) -> Option<(&str, &str)> {
    let (name, cmd) = line.split_once(':').map(|(name, cmd)| (name.trim(), cmd.trim()))?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    (is_name && !name.is_empty() && !cmd.is_empty()).then_some((name, cmd))
}

fn script(package: &Path) -> Option<&'static str> {
    let about: Value = serde_json::from_str(&read(&package.join("package.json"))?).ok()?;
    let serves = |cmd: &str| !cmd.split_whitespace().any(|word| is_among(word, RUNNERS));
    SCRIPTS.into_iter().find(|name| about["scripts"][name].as_str().is_some_and(serves))
}

struct Writer<'a> {
    survey: &'a Survey,
    names: HashSet<String>,
    /// Each folder whose packages are installed, with the resource that does so.
    installs: Vec<(PathBuf, String)>,
    lines: Vec<String>,
}

impl Writer<'_> {
    fn process(&mut self, name: &str, cmd: &str, ports: &mut Ports) {
        let root = &self.survey.root;
        let mut args = match name {
            // It is run once for each deploy, and often migrates a database.
            "release" => vec![format!("cmd={}", quote(cmd)), "auto_init=False".to_owned()],
            _ => vec![format!("serve_cmd={}", quote(cmd))],
        };
        if name == "web" || name != "release" && cmd.contains("PORT") {
            let port = ports.near(FIRST_PORT);
            args.push(format!("serve_env={{'PORT': '{port}'}}"));
            args.extend(cmd.contains("PORT").then(|| format!("links=['http://localhost:{port}']")));
        }
        if self.survey.has(&root.join("package.json")) {
            args.push(self.install(root).1);
        }
        self.add(name, args);
    }

    fn package(&mut self, dir: &Path, script: &str) {
        let (manager, after_install) = self.install(dir);
        let mut args = vec![format!("serve_cmd={}", quote(&format!("{manager} run {script}")))];
        args.extend(self.folder_arg("serve_dir", dir));
        args.push(after_install);
        self.add(&slug(name(dir)), args);
    }

    /// Adds the install that a package needs, unless that is there already. Gives its package
    /// manager, and the argument that waits for the install.
    fn install(&mut self, package: &Path) -> (&'static str, String) {
        let (survey, about) = (self.survey, package.join("package.json"));
        let locked = survey.above(&about).cartesian_product(LOCK_FILES);
        let mut locked = locked.filter(|(dir, (lock, _))| survey.has(&dir.join(lock)));
        let (dir, manager) = locked.next().map_or((package, "npm"), |(dir, (_, it))| (dir, it));
        let known = self.installs.iter().find(|(other, _)| other == dir).map(|it| it.1.clone());
        let resource = known.unwrap_or_else(|| {
            let mut args = vec![format!("cmd='{manager} install'")];
            args.extend(self.folder_arg("dir", dir));
            args.push(format!("deps=[{}]", text::path(&dir.join("package.json"), &survey.root)));
            let resource =
                self.add(&slug(&format!("{} install", survey.relative(dir).display())), args);
            self.installs.push((dir.to_owned(), resource.clone()));
            resource
        });
        (manager, format!("resource_deps=[{}]", quote(&resource)))
    }

    fn folder_arg(&self, key: &str, dir: &Path) -> Option<String> {
        let root = &self.survey.root;
        (dir != root).then(|| format!("{key}={}", text::path(dir, root)))
    }

    /// Gives the resource's name, which has a number if `wanted` was taken.
    fn add(&mut self, wanted: &str, mut args: Vec<String>) -> String {
        let (mut name, mut number) = (wanted.to_owned(), 1);
        while !self.names.insert(name.clone()) {
            number += 1;
            name = format!("{wanted}-{number}");
        }
        args.insert(0, quote(&name));
        self.lines.push(call("local_resource", &args));
        name
    }
}
