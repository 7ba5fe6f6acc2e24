use super::{
    kubernetes::{kubernetes, with_yaml, workload},
    *,
};
use crate::formats::patterns::Ignores;

const BUILD: &str = "def build(name, base='scratch', **more): docker_build(name, '.', dockerfile_contents='FROM ' + base, **more)\n";

fn deploying(images: &[&str], tiltfile: &str) -> Project {
    let yaml = Vec::from_iter(
        images
            .iter()
            .enumerate()
            .map(|(index, image)| workload("Job", &format!("j{index}"), image)),
    );
    with_yaml(&format!("{BUILD}{tiltfile}"), &yaml)
}

#[test]
fn references_match_by_name_unless_a_tag_is_needed() {
    let images = ["docker.io/library/a:1", "b:1", "b:2", "c", "c:2"];
    let project = deploying(&images, "build('a')\nbuild('b:1')\nbuild('c')\nbuild('c:1')");
    let built = Vec::from_iter(
        project
            .plan()
            .resources
            .iter()
            .map(|job| job.images.first().map(|image| image.name.clone()).unwrap_or_default()),
    );
    assert_eq!(built, ["a", "b:1", "", "c", ""]);
    assert!(project.log().contains("Image not used in any Kubernetes config: c:1"));
}

#[test]
fn bases_come_first_and_are_not_deployed() {
    let plan = deploying(
        &["app"],
        "custom_build('app', 'x', [], image_deps=['mid'])\nbuild('mid', 'base')\nbuild('base')",
    )
    .plan();
    let images = Vec::from_iter(
        plan.resources[0]
            .images
            .iter()
            .map(|image| (&*image.name, image.bases.join(","), image.deployed)),
    );
    assert_eq!(
        images,
        [("base", "".into(), false), ("mid", "base".into(), false), ("app", "mid".into(), true)]
    );
}

#[test]
fn slots_point_at_every_place_that_names_a_built_image() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {volumes: [{image: {reference: a}}],
  containers: [{image: other, env: [{value: a}, {value: b}]}, {image: b}]}}\n---\n";
    let custom =
        "{apiVersion: x/v1, kind: Fn, metadata: {name: f}, list: [{i: a}], split: {r: b, t: '1'}}";
    let rules = "build('a', match_in_env_vars=True)\nbuild('b')
k8s_image_json_path('{.list[*].i}', name='f')
k8s_kind('Fn', image_object={'json_path': '{.split}', 'repo_field': 'r', 'tag_field': 't'})";
    let plan = with_yaml(&format!("{BUILD}{rules}"), &[pod.into(), custom.into()]).plan();
    let slots = plan.resources.iter().flat_map(|resource| &kubernetes(resource).1[0].image_slots);
    assert_eq!(
        Vec::from_iter(
            slots.map(|slot| format!("{} {} {:?}", slot.image, slot.pointer, slot.form))
        ),
        [
            "a /spec/containers/0/env/0/value Env",
            "b /spec/containers/1 Container",
            "a /spec/volumes/0/image Volume",
            "a /list/0/i Path",
            r#"b /split Fields { repo: "r", tag: "t" }"#,
        ]
    );
}

#[test]
fn each_source_of_ignores_applies_by_itself() {
    let project = deploying(
        &["a"],
        "docker_build('a', '.', ignore='src/gen', only=['src', 'Dockerfile', '.git', 'Tiltfile'])",
    )
    .with("Dockerfile", "FROM scratch")
    .with(".dockerignore", "src/*.tmp\n!src/gen")
    .with(".git/HEAD", "");
    let image = &project.plan().resources[0].images[0];
    let Build::Docker(build) = &image.build else { panic!() };
    let kept = |rules| {
        let files =
            ["src/a", "src/a.tmp", "src/gen/a", "other", ".git/HEAD", "Tiltfile", "Dockerfile"];
        Vec::from_iter(
            files
                .into_iter()
                .filter(|file| !Ignores::new(rules).unwrap().ignores(&project.dir.join(file))),
        )
    };
    assert_eq!(
        (kept(&build.context_ignores), kept(&image.watch.ignores)),
        (vec!["src/a", "Dockerfile"], vec!["src/a"])
    );
}

#[test]
fn a_custom_deploy_can_sync_without_building() {
    let project = project(&format!(
        "{BUILD}build('a')
k8s_custom_deploy('d', 'up', 'down', ['src'], container_selector='c', image_deps=['a:1'],
  live_update=[fall_back_on('src/x'), sync('src', '/app'), run('make', trigger='src/y')])"
    ))
    .with("src/.dockerignore", "cache");
    let resource = &project.plan().resources[0];
    let Deploy::Custom(deploy) = &kubernetes(resource).0.deploy else { panic!() };
    assert_eq!(deploy.image_deps, ["a"]);
    let image = &resource.images[1];
    let ignored = |files: &FileSet| {
        ["src/a", "src/cache"]
            .map(|file| Ignores::new(&files.ignores).unwrap().ignores(&project.dir.join(file)))
    };
    assert_eq!((ignored(&deploy.deps), ignored(&image.watch)), ([true, true], [false, true]));
    assert_eq!(image.build, Build::SyncOnly(ContainerSelector::Name("c".into())));
    assert_eq!(image.live_update.as_ref().unwrap().runs[0].triggers, [project.dir.join("src/y")]);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    for (tiltfile, expected) in [
        ("docker_build('a', '.')", "error reading dockerfile"),
        ("build('a')\nbuild('docker.io/library/a')", "has already been defined"),
        ("build('A')", "for parameter \"ref\""),
        ("build('a', only='*.go')", "globs"),
        ("build('a', 'b')\nbuild('b', 'a')", "Image dependency cycle: a -> b -> a"),
        ("custom_build('a', 'x', [], image_deps=['b'])", "image build \"b\" not found"),
        (
            "build('a', live_update=[run('x'), sync('.', '/')])",
            "all sync steps must precede all run steps",
        ),
        ("build('a', live_update=[sync('.', 'app')])", "absolute"),
        ("build('a', live_update=[sync('..', '/')])", "not a child of any watched filepaths"),
        (
            "build('a', live_update=[sync('.', '/'), restart_container()])",
            "only works with Docker Compose",
        ),
        ("run('x')", "Tiltfile:3:1: this step was created but not used"),
    ] {
        let error = deploying(&["a"], tiltfile).error();
        assert!(error.starts_with("Tiltfile:") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_custom_build_that_runs_nothing_is_only_synced_into() {
    let plan =
        deploying(&["a:1"], "custom_build('a', ':', ['.'], live_update=[sync('.', '/')])").plan();
    assert_eq!(
        plan.resources[0].images[0].build,
        Build::SyncOnly(ContainerSelector::Image("a".into()))
    );
    assert_eq!(kubernetes(&plan.resources[0]).1[0].image_slots, []);
}
