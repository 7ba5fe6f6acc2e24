//! Steps, new containers, and containers that cannot be synced.

use super::*;

#[tokio::test]
async fn a_failed_step_is_tried_again_by_any_save() {
    let fixture = Fixture::new(|steps, dir| {
        let install = step(
            "printf installing; echo >>installs; test -e app/fix || exit 3",
            &[dir.join("src/deps")],
        );
        steps.runs = vec![install, step("echo >>reloads", &[])];
    });
    let (syncer, _) = fixture.deploy("1");
    let save = async |name| syncer.sync(&[fixture.write(name, "")], &fixture.scope()).await;
    let counts = || ["installs", "reloads"].map(|name| fixture.read(name).len());
    save("src/other").await.unwrap();
    assert_eq!(counts(), [0, 1]);

    let error = save("src/deps").await.unwrap_err();
    assert!(error.to_string().ends_with("exit code 3") && !error.is::<NeedsRebuild>(), "{error}");
    assert!(fixture.store.reader().text("web").contains("\ninstalling\n"));
    assert_eq!(counts(), [1, 1]);

    save("src/fix").await.unwrap();
    save("src/other").await.unwrap();
    assert_eq!(counts(), [2, 3]);
    assert_eq!(fixture.machine.shells.lock().len(), 1);
}

#[tokio::test]
async fn a_new_container_gets_every_earlier_change() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, is_behind) = fixture.deploy("1");
    assert!(!is_behind);
    syncer.sync(&[fixture.write("src/a", "a")], &fixture.scope()).await.unwrap();
    assert_eq!(syncer.track(&[running("1")]), Need::Nothing);
    let sidecar = Container { image: "sidecar".into(), ..running("other") };
    assert_eq!(syncer.track(&[sidecar]), Need::Nothing);
    syncer.sync(&[fixture.write("src/b", "b")], &fixture.scope()).await.unwrap();

    fs::remove_dir_all(fixture.at("app")).unwrap();
    assert_eq!(syncer.track(&[running("2")]), Need::Sync);
    syncer.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.tree("app"), fixture.tree("src"));
}

#[tokio::test]
async fn an_edit_that_was_undone_meanwhile_is_undone_in_the_container() {
    let fixture = Fixture::new(|_, _| {});
    let edits = [fixture.write("src/a", "edited"), fixture.write("src/new", "")];
    fixture.deploy("1").0.sync(&edits, &fixture.scope()).await.unwrap();
    fixture.write("src/a", "original");
    fs::remove_file(&edits[1]).unwrap();

    assert!(!fixture.deploy("2").1);
    let (syncer, is_behind) = fixture.deploy("1");
    assert!(is_behind);
    syncer.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.tree("app"), fixture.tree("src"));

    let journal = fs::read_dir(fixture.at("journals")).unwrap().next().unwrap().unwrap();
    fs::write(journal.path(), "damaged").unwrap();
    fixture.write("src/a", "again");
    fixture.deploy("1").0.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.read("app/a"), "again");
}

#[tokio::test]
async fn an_initial_sync_sends_all_that_is_not_ignored() {
    let fixture = Fixture::new(|steps, dir| {
        steps.initial_sync = true;
        let on = |name: &str| step(&format!("echo {name} >>ran"), &[dir.join("src").join(name)]);
        steps.runs = vec![on("lib/a"), on("absent")];
    });
    for file in ["src/lib/a", "src/lib/debug.log", "app/built"] {
        fixture.write(file, "");
    }
    let (syncer, is_behind) = fixture.deploy("1");
    assert!(is_behind);
    syncer.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(
        Vec::from_iter(fixture.tree("app").into_keys()),
        ["built", "lib", "lib/a"].map(PathBuf::from)
    );
    assert_eq!(fixture.read("ran"), "lib/a\n");
}

#[tokio::test]
async fn an_initial_sync_keeps_the_images_link_to_a_folder() {
    let fixture = Fixture::new(|steps, _| steps.initial_sync = true);
    fixture.write("src/lib/own", "own");
    fixture.write("app/usr/lib/system", "system");
    symlink("usr/lib", fixture.at("app/lib")).unwrap();
    fixture.deploy("1").0.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(
        [fixture.read("app/usr/lib/own"), fixture.read("app/lib/system")],
        ["own", "system"]
    );
}

#[tokio::test]
async fn what_is_mounted_is_left_alone_but_its_steps_run() {
    let mut fixture = Fixture::new(|steps, _| steps.runs = vec![step("echo >>ran", &[])]);
    let volumes = serde_json::json!([
        {"type": "bind", "source": fixture.at("src"), "target": fixture.at("app")},
        {"type": "volume", "target": fixture.at("app/covered")},
    ]);
    let config = serde_json::json!({"volumes": volumes});
    fixture.resource.kind =
        Kind::Compose(Box::new(ComposeService { config, ..Default::default() }));
    let changed = [fixture.write("src/lib/a", ""), fixture.write("src/covered/b", "")];
    fixture.deploy("1").0.sync(&changed, &fixture.scope()).await.unwrap();
    assert_eq!(
        Vec::from_iter(fixture.tree("app").into_keys()),
        ["covered", "covered/b"].map(PathBuf::from)
    );
    assert_eq!(fixture.read("ran"), "\n");
}

#[tokio::test]
async fn a_target_that_cannot_be_written_asks_for_one_rebuild() {
    let fixture = Fixture::new(|steps, _| steps.runs = vec![step("touch hit", &[])]);
    fs::remove_dir(fixture.at("app")).unwrap();
    fixture.write("app", "not a folder");
    let script = fixture.write("src/script", "\ntouch hit\n".repeat(100_000));
    let error = fixture.deploy("1").0.sync(&[script], &fixture.scope()).await.unwrap_err();
    assert!(error.is::<NeedsRebuild>() && error.to_string().contains("app"), "{error}");
    assert!(!fixture.at("hit").exists());

    // The rebuild kept the container, and another would change nothing.
    let error = fixture.deploy("1").0.sync(&[], &fixture.scope()).await.unwrap_err();
    assert!(!error.is::<NeedsRebuild>());
}

#[tokio::test]
async fn a_missing_tool_is_named() {
    let fixture = Fixture::new(|_, _| {});
    *fixture.machine.path.lock() = Some(fixture.at("no-tools"));
    let (syncer, _) = fixture.deploy("1");
    let error = syncer.sync(&[fixture.write("src/a", "")], &fixture.scope()).await.unwrap_err();
    assert!(error.is::<NeedsRebuild>() && error.to_string().ends_with("has no head"), "{error}");
}

#[tokio::test]
async fn a_change_after_a_crash_asks_for_a_rebuild() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, _) = fixture.deploy("1");
    syncer.track(&[Container { state: ContainerState::Ended, ..running("1") }]);
    let error = syncer.sync(&[fixture.write("src/a", "")], &fixture.scope()).await.unwrap_err();
    assert!(error.is::<NeedsRebuild>());
}

#[tokio::test]
async fn a_dead_or_silent_stream_is_replaced() {
    let fixture = Fixture::new(|_, _| {});
    let (syncer, _) = fixture.deploy("1");
    let last_shell = || *fixture.machine.shells.lock().last().unwrap();
    syncer.sync(&[fixture.write("src/a", "1")], &fixture.scope()).await.unwrap();
    kill_process(last_shell(), Signal::KILL).unwrap();
    syncer.sync(&[fixture.write("src/a", "2")], &fixture.scope()).await.unwrap();

    let silent = last_shell();
    kill_process(silent, Signal::STOP).unwrap();
    let synced = syncer.sync(&[fixture.write("src/a", "3")], &fixture.scope()).await;
    kill_process(silent, Signal::KILL).unwrap();
    synced.unwrap();
    assert_eq!(fixture.read("app/a"), "3");
}

#[tokio::test]
async fn cancelling_ends_the_step() {
    let script = "trap 'echo >ended; exit' TERM; echo >began; sleep 60 & wait";
    let fixture = Fixture::new(|steps, _| steps.runs = vec![step(script, &[])]);
    let (syncer, _) = fixture.deploy("1");
    let (scope, changed) = (fixture.scope(), [fixture.write("src/a", "")]);
    let cancel = async {
        until(|| fixture.at("began").exists()).await;
        scope.cancel.cancel();
    };
    let (result, ()) = tokio::join!(syncer.sync(&changed, &scope), cancel);
    assert!(result.unwrap_err().is::<Canceled>());
    until(|| fixture.at("ended").exists()).await;
}
