//! Containers that outlive the syncer that changed them.

use super::*;

impl Fixture {
    /// A pod's container that kilter deployed, as it is found now.
    fn found(&self) -> Container {
        let marks = self.machine.marks.lock().values().cloned().collect();
        Container { owner: Some(Box::default()), marks, ..running("1") }
    }

    fn need(&self) -> Need {
        self.syncer("journals", None).track(&[self.found()])
    }

    async fn sync_from(&self, journals: &str, container: Container, names: &[&str]) {
        let syncer = self.syncer(journals, None);
        syncer.track(&[container]);
        let files = Vec::from_iter(names.iter().map(|name| self.write(name, "edited")));
        syncer.sync(&files, &self.scope()).await.unwrap();
        syncer.until_marked().await;
    }

    async fn synced() -> Self {
        let fixture = Self::new(|_, _| {});
        assert_eq!(fixture.need(), Need::Nothing);
        fixture.sync_from("journals", fixture.found(), &["src/a"]).await;
        assert_eq!(fixture.need(), Need::Sync);
        fixture
    }

    fn journal(&self) -> PathBuf {
        fs::read_dir(self.at("journals")).unwrap().next().unwrap().unwrap().path()
    }

    fn image(&mut self) -> &mut Image {
        Arc::make_mut(&mut self.resource.images[0])
    }
}

#[tokio::test]
async fn a_journal_that_is_not_the_one_that_was_written_is_never_believed() {
    let fixture = Fixture::synced().await;
    let (file, older) = (fixture.journal(), fs::read(fixture.journal()).unwrap());
    fixture.sync_from("journals", fixture.found(), &["src/b"]).await;
    let whole = fs::read(&file).unwrap();
    assert!(whole.starts_with(&older) && whole != older);
    for length in 0..whole.len() {
        fs::write(&file, &whole[..length]).unwrap();
        assert_eq!(fixture.need(), Need::Replacement, "cut to {length} bytes");
    }
    fs::write(&file, &whole).unwrap();
    assert_eq!(fixture.need(), Need::Sync);
    fs::remove_file(&file).unwrap();
    assert_eq!(fixture.need(), Need::Replacement);
}

#[tokio::test]
async fn other_steps_cannot_undo_a_sync() {
    let changes: [fn(&mut Image); 3] = [
        |image| image.live_update = None,
        |image| Arc::make_mut(image.live_update.as_mut().unwrap()).syncs[0].remote += "/moved",
        |image| image.watch.ignores[0].patterns.push("a".into()),
    ];
    for change in changes {
        let mut fixture = Fixture::synced().await;
        change(fixture.image());
        assert_eq!(fixture.need(), Need::Replacement);
    }
}

#[tokio::test]
async fn a_sync_from_another_machine_is_found_out_even_if_ours_came_later() {
    let fixture = Fixture::new(|_, _| {});
    let before = fixture.found();
    fixture.sync_from("elsewhere", before.clone(), &["src/b"]).await;
    fixture.sync_from("journals", before, &["src/a"]).await;
    assert_eq!(fixture.need(), Need::Replacement);
}

#[tokio::test]
async fn a_restarted_container_is_synced_again_and_one_that_has_ended_is_replaced() {
    let fixture = Fixture::synced().await;
    let need = |container| fixture.syncer("journals", None).track(&[container]);
    assert_eq!(need(Container { id: "restarted".into(), ..fixture.found() }), Need::Sync);
    assert_eq!(
        need(Container { state: ContainerState::Ended, ..fixture.found() }),
        Need::Replacement
    );
}

#[tokio::test]
async fn a_replacement_is_asked_for_once_and_a_volume_is_put_right_afterwards() {
    let fixture = Fixture::synced().await;
    fs::remove_file(fixture.journal()).unwrap();
    fixture.write("src/a", "original");
    let old = [Container { volumes: vec![fixture.at("app")], ..fixture.found() }];
    let first = fixture.syncer("journals", None);
    assert_eq!([first.track(&old), first.track(&old)], [Need::Replacement, Need::Nothing]);
    first.audit.note_replaced(&old[0]);

    let second = fixture.syncer("journals", Some(&first));
    second.deployed();
    assert_eq!((second.track(&old), second.stale()), (Need::Nothing, old.to_vec()));
    assert_eq!((second.track(&[running("2")]), second.stale()), (Need::Sync, Vec::new()));
    second.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.read("app/a"), "original");
}

#[tokio::test]
async fn a_pod_that_kilter_did_not_deploy_is_synced_whole_instead() {
    let fixture = Fixture::synced().await;
    fs::remove_file(fixture.journal()).unwrap();
    fixture.write("src/a", "original");
    let borrowed = || Container { owner: None, ..fixture.found() };
    fixture.sync_from("journals", borrowed(), &["src/stray"]).await;
    assert_eq!(fixture.read("app/a"), "original");

    fs::remove_file(fixture.at("src/stray")).unwrap();
    fixture.write("app/theirs", "");
    fixture.sync_from("another machine's", borrowed(), &[]).await;
    assert!(!fixture.at("app/stray").exists() && fixture.at("app/theirs").exists());
}

#[tokio::test]
async fn a_file_of_an_initial_sync_that_was_deleted_meanwhile_goes() {
    let fixture = Fixture::new(|steps, _| steps.initial_sync = true);
    let file = fixture.write("src/a", "");
    fixture.sync_from("journals", fixture.found(), &[]).await;
    assert!(fixture.at("app/a").exists());
    fs::remove_file(file).unwrap();
    fixture.sync_from("journals", fixture.found(), &[]).await;
    assert!(!fixture.at("app/a").exists());
}

#[tokio::test]
async fn a_version_1_journal_under_a_containers_id_is_honoured_with_no_mark() {
    let mut fixture = Fixture::new(|_, _| {});
    let journal = format!("kilter synced paths 1\n{0}/a\0{0}/new\0", fixture.at("src").display());
    let name = &blake3::hash(b"1 web").to_hex()[..16];
    fixture.write(Path::new("journals").join(name), journal);
    fixture.write("src/a", "original");
    fixture.write("app/a", "edited");
    fixture.write("app/new", "");

    let steps = fixture.image().live_update.take();
    assert_eq!(fixture.need(), Need::Replacement);
    fixture.image().live_update = steps;
    fixture.sync_from("journals", fixture.found(), &[]).await;
    assert_eq!(fixture.tree("app"), fixture.tree("src"));
    assert_eq!((fixture.found().marks.len(), fixture.need()), (1, Need::Sync));
}
