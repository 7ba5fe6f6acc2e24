//! A copy of a chart in which each generator gives a fixed text that spells out its arguments.
//!
//! A kept value hides any edit of how it is made: its length, a letter that touches it, the text that it
//! encrypts. The random renders cannot show such an edit. A render of this copy does.

use std::{
    borrow::Cow,
    fs,
    io::{self, Read},
    os::unix::fs::symlink,
    path::Path,
    sync::LazyLock,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use regex::bytes::{Captures, Regex};

use super::{field::decode, settle::sha256, split::is_word};
use crate::model::Cmd;

/// Each template function that gives something new each time, and what stands in for it. `@` is the
/// mark, followed by the function's name. What is never kept as it is has no mark. Backticks do for
/// quotes, since a call may stand inside a quoted string.
const GENERATORS: [(&str, &str); 19] = [
    ("randAlphaNum", "printf `@%x`"),
    ("randAlpha", "printf `@%x`"),
    ("randAscii", "printf `@%x`"),
    ("randNumeric", "printf `@%x`"),
    ("randBytes", "printf `@%x`"),
    ("shuffle", "printf `@%x`"),
    ("genPrivateKey", "printf `@%x`"),
    ("encryptAES", "printf `@%xZ%x`"),
    ("uuidv4", "(print `@`)"),
    ("randInt", "add 7170707000000"),
    ("now", "(toDate `2006` `2001`)"),
    ("bcrypt", "printf `%x`"),
    ("htpasswd", "printf `%x:%x`"),
    ("genCA", CERTIFICATE),
    ("genCAWithKey", CERTIFICATE),
    ("genSelfSignedCert", CERTIFICATE),
    ("genSelfSignedCertWithKey", CERTIFICATE),
    ("genSignedCert", CERTIFICATE),
    ("genSignedCertWithKey", CERTIFICATE),
];
/// The call's own arguments become further entries.
const CERTIFICATE: &str = "dict `Cert` `cert` `Key` `key`";
/// The second is what a number starts with.
const MARKS: [&str; 2] = ["kltr", "7170707"];
const MAX_UNPACKED_BYTES: u64 = 100 << 20;

static ACTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\{\{(?:`[^`]*`|[^`])*?\}\}"));
/// A raw string, a field, a variable, or the name of a function.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)`[^`]*`|[.$]?\w+"));

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Whether a file may call a generator, if only from a string that it gives to `tpl`.
pub fn may_generate(file: &Path) -> bool {
    let mut bytes = fs::read(file).unwrap_or_default();
    if is_packed(file) {
        let packed = std::mem::take(&mut bytes);
        _ = GzDecoder::new(&*packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut bytes);
    }
    let actions = ACTION.find_iter(&bytes).map(|action| action.as_bytes());
    let mut words = actions.flat_map(|action| action.split(|byte| !byte.is_ascii_alphanumeric()));
    words.any(|word| stand_in(word).is_some())
}

/// Makes the copy in an empty folder, and gives the `helm template` that renders it.
pub fn pinned_command(cmd: &Cmd, chart: &Path, folder: &Path) -> io::Result<Cmd> {
    let mut pinned = cmd.clone();
    for (index, pair) in cmd.argv.windows(2).enumerate() {
        let (flag, word, copy) = (&pair[0], &pair[1], folder.join(index.to_string()));
        let source = cmd.dir.join(word);
        if (Path::new(word) == chart || flag == "--values") && copy_pinned(&source, &copy)? {
            pinned.argv[index + 1] = copy.display().to_string();
        } else if flag == "--set" {
            pinned.argv[index + 1] = String::from_utf8_lossy(&pin(word.as_bytes())).into();
        }
    }
    Ok(pinned)
}

/// False if nothing there calls a generator, and so there is no copy. Beside what does, the rest is only
/// linked to, since a chart may lie among much that is no part of it.
fn copy_pinned(source: &Path, copy: &Path) -> io::Result<bool> {
    let parent = copy.parent().unwrap_or(copy);
    if source.is_dir() && !closes_circle(source) {
        let mut plain = Vec::new();
        for entry in source.read_dir()? {
            let name = entry?.file_name();
            plain.extend((!copy_pinned(&source.join(&name), &copy.join(&name))?).then_some(name));
        }
        if copy.exists() {
            plain.iter().try_for_each(|name| symlink(source.join(name), copy.join(name)))?;
        }
    } else if may_generate(source) {
        fs::create_dir_all(parent)?;
        fs::write(copy, pin_file(source, &fs::read(source)?)?)?;
    }
    Ok(copy.exists())
}

/// Whether it is a link to a folder that the way to it has passed through.
fn closes_circle(path: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    path.is_symlink() && path.ancestors().skip(1).any(|above| real(above) == real(path))
}

fn is_packed(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "tgz")
}

fn pin_file(name: &Path, bytes: &[u8]) -> io::Result<Vec<u8>> {
    if !is_packed(name) {
        return Ok(pin(bytes).into());
    }
    let mut copy = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for entry in tar::Archive::new(GzDecoder::new(bytes).take(MAX_UNPACKED_BYTES)).entries()? {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        entry.read_to_end(&mut bytes)?;
        let (name, mut header) = (entry.path()?, entry.header().clone());
        let bytes = pin_file(&name, &bytes)?;
        header.set_size(bytes.len() as u64);
        copy.append_data(&mut header, name, &*bytes)?;
    }
    copy.into_inner()?.finish()
}

fn pin(template: &[u8]) -> Cow<'_, [u8]> {
    let pin_token = |token: &Captures| stand_in(&token[0]).map_or(token[0].into(), Vec::from);
    ACTION.replace_all(template, |action: &Captures| {
        TOKEN.replace_all(&action[0], pin_token).to_vec()
    })
}

fn stand_in(word: &[u8]) -> Option<String> {
    let (name, call) = GENERATORS.iter().find(|(name, _)| name.as_bytes() == word)?;
    Some(call.replace('@', &format!("{}{name}", MARKS[0])))
}

/// A digest for each value in a field of the copy's render. It stays when the text around it is edited.
pub fn generators(pinned: &str) -> Vec<String> {
    let mut words = marked_words(pinned);
    if words.is_empty() && pinned.chars().all(is_word) {
        // It is a hash or a part of a value, so only its length can matter.
        words.push(pinned.len().to_string());
    }
    words.iter().map(|word| sha256(word)[..8].to_owned()).collect()
}

fn marked_words(text: &str) -> Vec<String> {
    let is_marked = |word: &&str| MARKS.iter().any(|mark| word.to_lowercase().contains(mark));
    let plain = text.split(|c| !is_word(c)).filter(is_marked).map(String::from);
    let encoded = text.split(|c| !is_word(c) && !"+/=".contains(c));
    let encoded = encoded.flat_map(|word| [Some(word), word.split_once('=').map(|it| it.1)]);
    let decoded = encoded.flatten().filter_map(decode).filter(|text| !text.is_empty());
    plain.chain(decoded.flat_map(|text| marked_words(&text))).collect()
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;

    #[test]
    fn only_calls_are_pinned() {
        for (template, pinned) in [
            ("now {{ 8 | randAlpha }}", "now {{ 8 | printf `kltrrandAlpha%x` }}"),
            ("{{ tpl \"{{ uuidv4 }}\" . }}", "{{ tpl \"{{ (print `kltruuidv4`) }}\" . }}"),
            ("{{ $now := .Values.now }}", "{{ $now := .Values.now }}"),
            ("{{`{{ a }} {{ now }}`}} {{ nowhere }}", "{{`{{ a }} {{ now }}`}} {{ nowhere }}"),
        ] {
            assert_eq!(str::from_utf8(&pin(template.as_bytes())).unwrap(), pinned);
        }
    }

    #[test]
    fn links_to_folders_are_followed_but_not_in_a_circle() {
        let folder = tempfile::tempdir().unwrap();
        let at = |path: &str| folder.path().join(path);
        ["chart", "common"].iter().for_each(|name| fs::create_dir(at(name)).unwrap());
        fs::write(at("common/a.yaml"), "{{ now }}").unwrap();
        symlink("../common", at("chart/templates")).unwrap();
        symlink("../chart", at("common/back")).unwrap();
        assert!(copy_pinned(&at("chart"), &at("copy")).unwrap());
        assert!(!may_generate(&at("copy/templates/a.yaml")) && may_generate(&at("common/a.yaml")));
    }

    #[test]
    fn a_generator_goes_by_the_word_that_it_is_part_of() {
        let login = |text: &str| format!("auth={}", BASE64_STANDARD.encode(text));
        let one = generators("v1kltr8");
        for same in ["db://app:v1kltr8@host", &login("admin:v1kltr8"), "a: 1\nb: v1kltr8\n"] {
            assert_eq!(generators(same), one, "{same}");
        }
        for other in ["v2kltr8", "v1kltr9", "V1KLTR8", &login("admin:v1kltr8x")] {
            assert!(generators(other).len() == 1 && generators(other) != one, "{other}");
        }
        assert_eq!(generators("9f86d081"), generators("2c26b46b"));
        assert_ne!(generators("9f86d081"), generators("9f86"));
    }
}
