//! Destinations that outlive their containers.

use super::*;

impl Fixture {
    /// A new deploy, with a new container that has a volume there. Says whether it was behind.
    async fn deploy_on(&self, volume: &str) -> (Syncer, bool) {
        let id = fastrand::u64(..).to_string();
        let syncer = self.syncer("journals", None);
        let need = syncer.track(&[Container { volumes: vec![self.at(volume)], ..running(&id) }]);
        syncer.sync(&[], &self.scope()).await.unwrap();
        (syncer, need == Need::Sync)
    }

    fn names(&self, root: &str) -> Vec<String> {
        self.tree(root).keys().map(|path| path.display().to_string()).collect()
    }
}

#[tokio::test]
async fn a_volume_gets_what_changed_between_two_deploys_and_nothing_else() {
    let fixture = Fixture::new(|_, _| {});
    for name in ["outside", "kept/edited", "kept/deleted", "kept/same"] {
        fixture.write(format!("src/{name}"), "old");
        fixture.write(format!("app/{name}"), "the app's");
    }
    let (syncer, was_behind) = fixture.deploy_on("app/kept").await;
    assert!(!was_behind);
    syncer.sync(&[fixture.write("src/kept/brief", "")], &fixture.scope()).await.unwrap();
    assert!(fixture.at("app/kept/brief").exists());

    for name in ["outside", "kept/edited", "kept/added", "kept/ignored.log"] {
        fixture.write(format!("src/{name}"), "newer");
    }
    fs::remove_file(fixture.at("src/kept/deleted")).unwrap();
    fs::remove_file(fixture.at("src/kept/brief")).unwrap();
    assert!(fixture.deploy_on("app/kept").await.1);
    assert_eq!(fixture.names("app/kept"), ["added", "edited", "same"]);
    let contents = ["app/kept/edited", "app/kept/same", "app/outside"].map(|it| fixture.read(it));
    assert_eq!(contents, ["newer", "the app's", "the app's"]);
    assert!(!fixture.deploy_on("app/kept").await.1);
}

#[tokio::test]
async fn a_change_is_owed_to_a_volume_until_it_has_arrived() {
    let fixture = Fixture::new(|_, _| {});
    fixture.deploy_on("app").await;
    fixture.write("src/a", "new");
    let waiting = Container { state: ContainerState::Waiting, ..running("1") };
    let syncer = fixture.syncer("journals", None);
    syncer.track(&[Container { volumes: vec![fixture.at("app")], ..waiting }]);
    syncer.sync(&[], &fixture.scope()).await.unwrap();
    assert_eq!(fixture.read("app/a"), "");
    fixture.deploy_on("app").await;
    assert_eq!(fixture.read("app/a"), "new");
}

#[tokio::test]
async fn a_change_is_still_owed_after_another_clusters_volume_has_had_it() {
    let mut fixture = Fixture::new(|_, _| {});
    let mut is_behind_in = async |context, edit: &str| {
        let ThisMachine { dir, .. } = &*fixture.machine;
        fixture.machine = ThisMachine { dir: dir.clone(), context, ..<_>::default() }.into();
        if !edit.is_empty() {
            fixture.write("src/a", edit);
        }
        fixture.deploy_on("app").await.1
    };
    assert!(!is_behind_in("one", "").await && !is_behind_in("two", "").await);
    assert!(is_behind_in("one", "new").await && is_behind_in("two", "").await);
}

#[tokio::test]
async fn files_that_cannot_be_listed_are_not_deleted_from_a_volume() {
    let fixture = Fixture::new(|_, _| {});
    fixture.write("src/a", "");
    fixture.write("app/a", "");
    fixture.deploy_on("app").await;
    // Even root cannot list a link that leads to itself.
    fs::rename(fixture.at("src"), fixture.at("away")).unwrap();
    symlink("src", fixture.at("src")).unwrap();
    assert!(!fixture.deploy_on("app").await.1);
    assert_eq!(fixture.names("app"), ["a"]);
}

#[tokio::test]
async fn deleting_a_folder_leaves_the_data_in_a_volume() {
    for volume in ["app", "app/top/data"] {
        let fixture = Fixture::new(|_, _| {});
        let (syncer, _) = fixture.deploy_on(volume).await;
        let names = ["src/top/data/seed", "src/top/data/deep/seed", "src/top/code/a"];
        let mut files = Vec::from(names.map(|name| fixture.write(name, "")));
        syncer.sync(&files, &fixture.scope()).await.unwrap();
        fixture.write("app/top/data/database", "");
        symlink(".", fixture.at("app/top/data/link")).unwrap();
        files.push(fixture.at("src/top/data/link/database"));

        fs::remove_dir_all(fixture.at("src/top")).unwrap();
        syncer.sync(&files, &fixture.scope()).await.unwrap();
        assert_eq!(fixture.names("app"), ["top", "top/data", "top/data/database"], "{volume}");
    }
}

#[tokio::test]
async fn a_file_does_not_replace_a_folder_with_a_volume_s_data() {
    for volume in ["app", "app/data"] {
        let fixture = Fixture::new(|_, _| {});
        let (syncer, _) = fixture.deploy_on(volume).await;
        fixture.write("app/data/database", "rows");
        let file = fixture.write("src/data", "");
        assert!(syncer.sync(&[file], &fixture.scope()).await.is_err(), "{volume}");
        assert_eq!(fixture.read("app/data/database"), "rows", "{volume}");
    }
}
