//! What the watched folders held when last looked at. Paths are free of symlinks.

use std::{
    collections::{HashMap, HashSet},
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use super::file::{File, Stamp, Time, Version};

/// By the folder's path.
#[derive(Default)]
pub struct Index(HashMap<OsString, Folder>);

#[derive(Default)]
pub struct Folder {
    /// `None` if it has only the entries that are deps themselves.
    pub listed: Option<Time>,
    /// Subscribing to it failed.
    pub unsubscribed: bool,
    pub files: HashMap<Box<OsStr>, KnownFile>,
    pub folders: HashSet<Box<OsStr>>,
}

/// Most files are never more than listed, which costs no system call and little memory.
pub enum KnownFile {
    Listed { inode: u64 },
    Seen(Box<File>),
}

impl Folder {
    /// Whether a file with this stamp is the one that is known under this name.
    pub fn knows(&self, name: &OsStr, stamp: &Stamp) -> bool {
        match self.files.get(name) {
            Some(KnownFile::Seen(file)) => file.stamp == *stamp,
            Some(KnownFile::Listed { inode }) => {
                *inode == stamp.inode && self.listed.is_some_and(|listed| stamp.changed < listed)
            }
            None => false,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &OsStr> {
        self.files.keys().chain(&self.folders).map(|name| &**name)
    }
}

impl Index {
    pub fn folder(&self, dir: &Path) -> Option<&Folder> {
        self.0.get(dir.as_os_str())
    }

    pub fn folder_mut(&mut self, dir: &Path) -> &mut Folder {
        self.0.entry(dir.into()).or_default()
    }

    pub fn is_listed(&self, dir: &Path) -> bool {
        self.folder(dir).is_some_and(|folder| folder.listed.is_some())
    }

    pub fn listed(&self) -> Vec<PathBuf> {
        let listed = self.0.iter().filter(|(_, folder)| folder.listed.is_some());
        listed.map(|(dir, _)| dir.into()).collect()
    }

    /// `dir` and the folders under it, as far as they are listed. Parents come first.
    pub fn listed_under(&self, dir: &Path) -> Vec<PathBuf> {
        let (mut found, mut open) = (Vec::new(), vec![dir.to_owned()]);
        while let Some(dir) = open.pop() {
            if self.is_listed(&dir) {
                open.extend(self.subfolders(&dir));
                found.push(dir);
            }
        }
        found
    }

    pub fn subfolders(&self, dir: &Path) -> impl Iterator<Item = PathBuf> {
        let names = self.folder(dir).into_iter().flat_map(|folder| &folder.folders);
        names.map(|name| dir.join(&**name))
    }

    pub fn file(&self, path: &Path) -> Option<&File> {
        match self.place(path).and_then(|(folder, name)| folder.files.get(name))? {
            KnownFile::Seen(file) => Some(file),
            KnownFile::Listed { .. } => None,
        }
    }

    pub fn knows(&self, path: &Path, stamp: &Stamp) -> bool {
        self.place(path).is_some_and(|(folder, name)| folder.knows(name, stamp))
    }

    pub fn version(&self, path: &Path) -> Version {
        let Some((folder, name)) = self.place(path) else {
            return if path.parent().is_none() { Version::Folder } else { Version::Missing };
        };
        match folder.files.get(name) {
            Some(KnownFile::Seen(file)) => file.version(),
            Some(KnownFile::Listed { .. }) => Version::UNKNOWN,
            None if folder.folders.contains(name) => Version::Folder,
            None => Version::Missing,
        }
    }

    /// Whether the index has a say about `path`, if only that it is missing from a listing.
    pub fn covers(&self, path: &Path) -> bool {
        path.parent().is_some_and(|dir| self.is_listed(dir))
            || self.version(path) != Version::Missing
    }

    pub fn put(&mut self, path: &Path, found: OnDisk) {
        let Some((dir, name)) = path.parent().zip(path.file_name()) else { return };
        if let Some(folder) = self.0.get_mut(dir.as_os_str()) {
            folder.files.remove(name);
            folder.folders.remove(name);
        }
        match found {
            OnDisk::Nothing => {}
            OnDisk::Folder => drop(self.folder_mut(dir).folders.insert(name.into())),
            OnDisk::File(file) => {
                self.folder_mut(dir).files.insert(name.into(), KnownFile::Seen(file.into()));
            }
        }
    }

    pub fn remove_folder(&mut self, dir: &Path) {
        self.0.remove(dir.as_os_str());
    }

    /// Keeps the listings and, elsewhere, the single entries that are still wanted.
    pub fn retain(&mut self, listing: impl Fn(&Path) -> bool, entry: impl Fn(&Path) -> bool) {
        self.0.retain(|dir, folder| {
            let dir = Path::new(dir);
            if folder.listed.is_some() && listing(dir) {
                return true;
            }
            folder.listed = None;
            folder.files.retain(|name, _| entry(&dir.join(&**name)));
            folder.folders.retain(|name| entry(&dir.join(&**name)));
            folder.names().next().is_some()
        });
    }

    fn place<'a>(&self, path: &'a Path) -> Option<(&Folder, &'a OsStr)> {
        self.folder(path.parent()?).zip(path.file_name())
    }
}

/// What a look at the disk finds.
pub enum OnDisk {
    Nothing,
    Folder,
    File(File),
}

impl OnDisk {
    pub fn at(path: &Path, hashed: bool) -> Self {
        match path.symlink_metadata() {
            Err(_) => Self::Nothing,
            Ok(metadata) if metadata.is_dir() => Self::Folder,
            Ok(metadata) if hashed => Self::File(File::hashed(path, &metadata)),
            Ok(metadata) => Self::File(File::unhashed(&metadata)),
        }
    }

    pub fn version(&self) -> Version {
        match self {
            Self::Nothing => Version::Missing,
            Self::Folder => Version::Folder,
            Self::File(file) => file.version(),
        }
    }
}
