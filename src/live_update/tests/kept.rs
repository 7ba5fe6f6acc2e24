//! Containers that outlive the syncer that changed them.

use super::*;

impl Bench {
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
        let bench = Self::new(|_, _| {});
        assert_eq!(bench.need(), Need::Nothing);
        bench.sync_from("journals", bench.found(), &["src/a"]).await;
        assert_eq!(bench.need(), Need::Sync);
        bench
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
    let bench = Bench::synced().await;
    let (file, older) = (bench.journal(), fs::read(bench.journal()).unwrap());
    bench.sync_from("journals", bench.found(), &["src/b"]).await;
    let whole = fs::read(&file).unwrap();
    assert!(whole.starts_with(&older) && whole != older);
    for length in 0..whole.len() {
        fs::write(&file, &whole[..length]).unwrap();
        assert_eq!(bench.need(), Need::Replacement, "cut to {length} bytes");
    }
    fs::write(&file, &whole).unwrap();
    assert_eq!(bench.need(), Need::Sync);
    fs::remove_file(&file).unwrap();
    assert_eq!(bench.need(), Need::Replacement);
}

#[tokio::test]
async fn other_steps_cannot_undo_a_sync() {
    let changes: [fn(&mut Image); 3] = [
        |image| image.live_update = None,
        |image| Arc::make_mut(image.live_update.as_mut().unwrap()).syncs[0].remote += "/moved",
        |image| image.watch.ignores[0].patterns.push("a".into()),
    ];
    for change in changes {
        let mut bench = Bench::synced().await;
        change(bench.image());
        assert_eq!(bench.need(), Need::Replacement);
    }
}

#[tokio::test]
async fn a_sync_from_another_machine_is_found_out_even_if_ours_came_later() {
    let bench = Bench::new(|_, _| {});
    let before = bench.found();
    bench.sync_from("elsewhere", before.clone(), &["src/b"]).await;
    bench.sync_from("journals", before, &["src/a"]).await;
    assert_eq!(bench.need(), Need::Replacement);
}

#[tokio::test]
async fn a_restarted_container_is_synced_again_and_one_that_has_ended_is_replaced() {
    let bench = Bench::synced().await;
    let need = |container| bench.syncer("journals", None).track(&[container]);
    assert_eq!(need(Container { id: "restarted".into(), ..bench.found() }), Need::Sync);
    assert_eq!(
        need(Container { state: ContainerState::Ended, ..bench.found() }),
        Need::Replacement
    );
}

#[tokio::test]
async fn a_replacement_is_asked_for_once_and_a_volume_is_put_right_afterwards() {
    let bench = Bench::synced().await;
    fs::remove_file(bench.journal()).unwrap();
    bench.write("src/a", "original");
    let old = [Container { volumes: vec![bench.at("app")], ..bench.found() }];
    let first = bench.syncer("journals", None);
    assert_eq!([first.track(&old), first.track(&old)], [Need::Replacement, Need::Nothing]);
    first.audit.note_replaced(&old[0]);

    let second = bench.syncer("journals", Some(&first));
    second.deployed();
    assert_eq!((second.track(&old), second.stale()), (Need::Nothing, old.to_vec()));
    assert_eq!((second.track(&[running("2")]), second.stale()), (Need::Sync, Vec::new()));
    second.sync(&[], &bench.scope()).await.unwrap();
    assert_eq!(bench.read("app/a"), "original");
}

#[tokio::test]
async fn a_pod_that_kilter_did_not_deploy_is_synced_whole_instead() {
    let bench = Bench::synced().await;
    fs::remove_file(bench.journal()).unwrap();
    bench.write("src/a", "original");
    bench.sync_from("journals", Container { owner: None, ..bench.found() }, &[]).await;
    assert_eq!(bench.read("app/a"), "original");
}

#[tokio::test]
async fn a_file_of_an_initial_sync_that_was_deleted_meanwhile_goes() {
    let bench = Bench::new(|steps, _| steps.initial_sync = true);
    let file = bench.write("src/a", "");
    bench.sync_from("journals", bench.found(), &[]).await;
    assert!(bench.at("app/a").exists());
    fs::remove_file(file).unwrap();
    bench.sync_from("journals", bench.found(), &[]).await;
    assert!(!bench.at("app/a").exists());
}

#[tokio::test]
async fn a_version_1_journal_under_a_containers_id_is_honoured_with_no_mark() {
    let mut bench = Bench::new(|_, _| {});
    let journal = format!("kilter synced paths 1\n{0}/a\0{0}/new\0", bench.at("src").display());
    let name = &blake3::hash(b"1 web").to_hex()[..16];
    bench.write(Path::new("journals").join(name), journal);
    bench.write("src/a", "original");
    bench.write("app/a", "edited");
    bench.write("app/new", "");

    let steps = bench.image().live_update.take();
    assert_eq!(bench.need(), Need::Replacement);
    bench.image().live_update = steps;
    bench.sync_from("journals", bench.found(), &[]).await;
    assert_eq!(bench.tree("app"), bench.tree("src"));
    assert_eq!((bench.found().marks.len(), bench.need()), (1, Need::Sync));
}
