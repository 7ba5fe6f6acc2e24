//! Random Dockerfiles and edits. Whenever kilter does not build, its image must have the files and
//! the configuration that `docker build` gives.
//!
//! `KILTER_PATCH_ROUNDS` sets the number of Dockerfiles, and `KILTER_PATCH_SEED` the first one's seed.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io::Read,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    time::{Duration, UNIX_EPOCH},
};

use fastrand::Rng;

use crate::images::{App, BASE};

const BUILD: &str = "docker_build('APP_IMAGE', 'context', dockerfile='Dockerfile')";
const EDITS: usize = 4;
/// What lies under the copies. Its names are those of the context, so that they collide.
const GROUND: &str = "RUN mkdir -p /app/d /app/e /etc && echo old > /app/x && echo old > /app/d/y \
    && ln -s app /link && ln -s /app/d /abs && ln -s x /app/l && ln -s d/y /app/y \
    && chown -R 5:6 /app && chmod 750 /app && chmod 2770 /app/d \
    && echo me:x:7:8::/:/bin/sh >> /etc/passwd && echo me:x:8: >> /etc/group";

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split('|').collect::<Vec<_>>()).unwrap()
}

fn dockerfile(rng: &mut Rng) -> String {
    let mut lines = vec![format!("{}\nCOPY c /stage", BASE.replacen('\n', " AS first\n", 1))];
    lines
        .push(format!("FROM localhost:5001/base AS main\n{GROUND}\nLABEL test=APP_IMAGE\nARG A=a"));
    lines.push(pick(rng, "WORKDIR /app|WORKDIR /link|WORKDIR /work|ENV B=b").into());
    for _ in 0..rng.usize(1..5) {
        if rng.u8(..3) == 0 {
            let others = "WORKDIR d|WORKDIR /app/e/f|USER me|ENV E=1|VOLUME /app/d|COPY --from=first /stage /app/e|\
                COPY --from=first /stage .|COPY b/? /app/|COPY <<END /app/y\nhere\nEND|FROM main|\
                RUN --mount=source=b/d,target=/m cat /m/* > /tmp.m; true|RUN ls -R /app > /seen; true";
            lines.push(pick(rng, others).into());
        }
        let verb = pick(rng, "COPY|COPY|COPY|COPY|COPY|ADD");
        let flags = pick(
            rng,
            "|||||--chown=3:4|--chown=me|--chmod=741|--link|--link --chown=3|--chown=9 --chmod=600",
        );
        let (source, dest) = match rng.u8(..4) {
            0 => {
                (pick(rng, "a/x|b/x|./a/d/y"), pick(rng, "/app/x|/app/l|/app|/abs/|x|/new/file|."))
            }
            1 => (pick(rng, "a/*|b/d/*|*/x|a/x* b/y*|a b"), pick(rng, "./|/app/|/link/d/|/new/")),
            _ => (
                pick(rng, "a|b|a/|$A|a/d|."),
                pick(rng, ".|/app|/app/|/link|d|/abs|/new/deep|/|../up"),
            ),
        };
        lines.push(format!("{verb} {flags} {source} {dest}"));
    }
    lines.push("CMD [\"true\"]\n".into());
    lines.join("\n")
}

struct Editor {
    root: PathBuf,
    rng: Rng,
    writes: u64,
}

impl Editor {
    /// The builder takes two files for one if their sizes and times agree, so no times do.
    fn write(&mut self, name: &str) {
        self.writes += 1;
        let path = self.root.join(name);
        let _ = fs::create_dir_all(path.parent().unwrap());
        if !path.is_symlink() && fs::write(&path, format!("{:04}", self.writes)).is_ok() {
            let time = UNIX_EPOCH + Duration::from_secs(1_600_000_000 + self.writes);
            File::open(path).unwrap().set_modified(time).unwrap();
        }
    }

    /// Does nothing where the edit makes no sense. Returns what it tried.
    fn edit(&mut self) -> String {
        let rng = &mut self.rng;
        let (verb, names) = match rng.u8(..16) {
            0..6 => ("write", "x|x|y|z|l|d/x|d/y|e/z|e/f/x|d/é .txt"),
            6..9 => ("remove", "y|y|z|l|d/x|d/x|e|e/z|d"),
            9..11 => ("chmod", "x|y|d|d/y|e|."),
            11..13 => ("link", "l|l|y|z|d/x|e"),
            13 => ("folder", "e|e/f|z|d/x"),
            14 => ("file", "e|z|l"),
            _ => ("long", "e"),
        };
        let name = format!("{}/{}", pick(rng, "a|a|a|a|b|b|b|c"), pick(rng, names));
        let path = self.root.join(&name);
        // Nothing is written through a link, which could lead out of the context.
        if path.ancestors().skip(1).any(|folder| folder.is_symlink()) {
            return String::new();
        }
        if !matches!(verb, "write" | "chmod") {
            let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        }
        match verb {
            "write" | "file" => self.write(&name),
            "long" => self.write(&format!("{name}/{0}/{0}", "n".repeat(120))),
            "folder" => drop(fs::create_dir_all(path)),
            "link" => {
                let targets = format!("x|./d//y|../b/x|/none|d/|{}", "t".repeat(130));
                drop(symlink(pick(rng, &targets), path))
            }
            "chmod" if !path.is_symlink() => {
                let mode = rng.choice([0o700, 0o755, 0o777, 0o4711, 0o2775, 0o1770]).unwrap();
                drop(fs::set_permissions(path, Permissions::from_mode(mode)))
            }
            _ => {}
        }
        format!("{verb} {name}")
    }
}

/// Its configuration, and all about each of its files but the time.
fn contents(app: &App, image: &str) -> BTreeMap<String, String> {
    let config = app.shell(&format!(
        "set -e; id=$(docker create --network none {image}); docker export -o ../files.tar $id
         docker rm -v $id >/dev/null; docker image inspect -f '{{{{json .Config}}}}' {image}"
    ));
    let mut found = BTreeMap::from([("the configuration".to_owned(), config)]);
    for entry in tar::Archive::new(File::open(app.scratch("files.tar")).unwrap()).entries().unwrap()
    {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        let (header, target) = (entry.header(), entry.link_name_bytes().unwrap_or_default());
        let (mode, owner) =
            (header.mode().unwrap(), (header.uid().unwrap(), header.gid().unwrap()));
        let (kind, target, hash) =
            (header.entry_type(), target.escape_ascii(), blake3::hash(&bytes));
        found.insert(
            entry.path().unwrap().display().to_string(),
            format!("{kind:?} {mode:o} {owner:?} {target} {hash}"),
        );
    }
    found
}

fn assert_as_built(app: &App, story: &str) {
    let reference = format!("{}-reference", app.image);
    // The builder's cache misses a change to nothing but a folder's mode.
    let built = app.sh(&format!(
        "docker build -q --no-cache --label dev.kilter.built=true -f Dockerfile -t {reference} context"
    ));
    assert!(built.status.success(), "{story}{}", built.all());
    let (ours, theirs) = (contents(app, &app.deployed()), contents(app, &reference));
    app.sh(&format!("docker rmi {reference}"));
    for path in ours.keys().chain(theirs.keys()) {
        assert_eq!(
            ours.get(path),
            theirs.get(path),
            "{path}, from kilter and from Docker\n{story}"
        );
    }
}

/// Returns how many of its edits were patched.
fn round(app: &App, seed: u64) -> usize {
    let mut editor =
        Editor { root: app.path("context"), rng: Rng::with_seed(seed), writes: seed % 100 * 100 };
    let _ = fs::remove_dir_all(&editor.root);
    for file in "a/x a/y a/d/x a/d/y b/x b/y b/d/x b/e/z c/x c/d/z".split(' ') {
        editor.write(file);
    }
    let mut story = format!("Seed {seed}\n{}", dockerfile(&mut editor.rng));
    app.put("Dockerfile", story.split_once('\n').unwrap().1);
    let mut patches = 0;
    for step in 0..=EDITS {
        for _ in 0..editor.rng.usize(1..4) {
            story += &format!("{}\n", editor.edit());
        }
        let run = app.run("ci");
        let output = run.all();
        let said = output
            .lines()
            .find(|line| ["Building", "Patched", "up to date"].iter().any(|it| line.contains(it)));
        story += &format!("=> {}\n", said.expect(&output));
        if output.contains("Building") {
            // Edits seldom mend a Dockerfile that fails.
            if step == 0 && !run.status.success() {
                break;
            }
            continue;
        }
        assert!(run.status.success() && !output.contains("instead"), "{story}{output}");
        patches += usize::from(output.contains("Patched"));
        assert_as_built(app, &story);
    }
    println!("{story}");
    patches
}

#[test]
#[ignore = "needs the rig"]
fn a_patched_image_is_what_docker_would_build() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (seed, rounds) = (number("KILTER_PATCH_SEED", 1), number("KILTER_PATCH_ROUNDS", 5));
    let app = App::new(BUILD, "");
    let patches: usize = (seed..seed + rounds).map(|seed| round(&app, seed)).sum();
    println!("{patches} patches were compared");
    assert!(patches as u64 >= rounds / 2, "too few edits were patched for the test to mean much");
}

/// Random rounds seldom meet many hard cases at once, and may build where they could patch.
#[test]
#[ignore = "needs the rig"]
fn every_kind_of_plain_copy_takes_every_kind_of_edit() {
    let copies = "WORKDIR /link
        COPY --chown=me a /abs/mine
        COPY a .
        COPY b /link/
        COPY --chown=3:4 --chmod=741 a /modes/
        COPY --link --chown=3 a /linked/deep
        COPY a/* /flat/
        COPY b/x /app/l
        ADD b /added";
    let app = App::new(BUILD, &format!("{BASE}{GROUND}\n{copies}\nCMD [\"true\"]"));
    let start = "mkdir -p context && cd context && mkdir -p a/d a/gone/deep a/kind b/d
        for f in a/w a/both a/d/z a/gone/deep/f a/kind/f a/plain b/x b/both; do echo $f > $f; done
        echo more >> b/both";
    app.shell(start);
    app.ok("ci");
    for edit in [
        "echo 1 > a/w; echo 22 > a/both; echo 333 > b/x; echo 4444 > a/d/y; mkdir a/e a/empty
         ln -s ./d//../w a/d/link; echo 5 > 'a/d/é .txt'; echo 6 > a/d/$(printf %0150d 0)",
        "chmod 4755 a/w; chmod 2775 a/e; chmod 1777 a/empty; chmod 700 a b/d; mkdir a/d/new
         rm -r a/gone b/both a/kind a/plain; echo 7 > a/kind; mkdir a/plain; echo 8 > a/plain/in",
        "rm -r a/d/y a/e b/d; ln -sf /none a/d/z",
    ] {
        app.shell(&format!("cd context; {edit}"));
        super::assert_patched(&app.ok("ci"));
        assert_as_built(&app, edit);
    }
}

#[test]
#[ignore = "needs the rig"]
fn a_copy_that_the_builder_left_out_is_not_taken_for_done() {
    let app = App::new(BUILD, &format!("{BASE}COPY a /app\nCOPY b /app"));
    app.put("context/a/x", "a")
        .put("context/b/x", "b")
        .shell("touch -d 2001-02-03T04:05:06.7 context/?/x");
    app.ok("ci");
    app.put("context/a/x", "edited").ok("ci");
    assert_eq!(app.inside("cat /app/x"), "b");
}
