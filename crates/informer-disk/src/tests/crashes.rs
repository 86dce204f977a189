//! Real processes that are killed while they save, or whose disk is full.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::SystemTime;

use informer_api::for_disk::Compressed;

use super::*;
use crate::directory::Directory;
use crate::file::SavedFile;

const FOLDER_VARIABLE: &str = "INFORMER_TEST_SAVE_TO";
const KEYS: u64 = 40;

fn file(dir: &Path) -> SavedFile {
    SavedFile::new(Directory::new(Folder::new(dir)), "crashes".to_owned())
}

/// The value of a key after a number of rounds. Each round changes a quarter of the keys.
fn value(key: u64, rounds: u64) -> String {
    let round = rounds.saturating_sub((rounds + key) % 4);
    let mut random = fastrand::Rng::with_seed(round * KEYS + key);
    std::iter::repeat_with(|| random.alphanumeric()).take(500).collect()
}

/// Saves one round after another, and prints a line for each, until a save fails.
fn save_rounds(dir: &Path) {
    let file = file(dir);
    for round in saved_round(&file).map_or(4, |round| round + 1).. {
        let object = |key: u64| {
            Object::new(Header::new(key.to_string()), Compressed::from_json(&value(key, round)))
        };
        let at =
            Checkpoint::new(SystemTime::now()).with_resume(round.to_string(), Header::new("0"));
        let changed = (0..KEYS).filter(|key| (round + key) % 4 == 0).map(|key| key.to_string());
        match file.save(&StateToSave::new((0..KEYS).map(object), at).with_changed_keys(changed)) {
            Ok(()) => println!("\nsaved {round}"),
            Err(error) => return println!("\nfailed: {error}"),
        }
    }
}

/// The round that the file has. Each of its objects must be of that round.
fn saved_round(file: &SavedFile) -> Option<u64> {
    let (items, checkpoint) = file.load().unwrap()?.into_parts();
    let round = checkpoint.resume().unwrap().0.parse().unwrap();
    assert_eq!(items.len() as u64, KEYS);
    for object in items.into_iter().map(|item| item.decode().unwrap()) {
        assert!(object.json().unwrap() == value(object.key().name().parse().unwrap(), round));
    }
    Some(round)
}

/// In a process that [`saver`] has started, saves rounds and exits.
fn save_if_asked() {
    if let Some(dir) = std::env::var_os(FOLDER_VARIABLE) {
        save_rounds(Path::new(&dir));
        std::process::exit(0);
    }
}

/// Runs `test` again in a process that saves rounds, after the shell command `first`.
fn saver(test: &str, dir: &Path, first: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"{first}; exec "$0" --exact "$1" --nocapture"#)]);
    command.arg(std::env::current_exe().unwrap()).arg(format!("tests::crashes::{test}"));
    let mut child = command.env(FOLDER_VARIABLE, dir).stdout(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines.filter(|line| line.starts_with("saved") || line.starts_with("failed")))
}

#[cfg(unix)]
#[test]
fn two_processes_that_are_killed_at_any_moment_leave_a_whole_state() {
    const TEST: &str = "two_processes_that_are_killed_at_any_moment_leave_a_whole_state";
    save_if_asked();
    let (dir, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    for number in 0..40 {
        let mut savers: Vec<_> = (0..=number % 2).map(|_| saver(TEST, dir.path(), ":")).collect();
        let last = savers[0].1.nth(random.usize(..8)).unwrap();
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        for (child, _) in &mut savers {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
        let round = saved_round(&file(dir.path())).unwrap();
        let reported: u64 = last.strip_prefix("saved ").unwrap().parse().unwrap();
        assert!(savers.len() > 1 || round >= reported);
        assert!(cache_files(dir.path()).len() <= 2);
    }
}

/// A limit on the size of files stands in for the disk's.
#[cfg(unix)]
#[test]
fn a_full_disk_leaves_the_last_whole_state() {
    save_if_asked();
    let dir = TempDir::new().unwrap();
    // The first limit is reached while appending. Under the second, no new file can be finished.
    for blocks in [80, 8] {
        let limit = format!("trap '' XFSZ; ulimit -f {blocks}");
        let before = saved_round(&file(dir.path()));
        let test = "a_full_disk_leaves_the_last_whole_state";
        let (mut child, lines) = saver(test, dir.path(), &limit);
        let mut lines: Vec<String> = lines.collect();
        child.wait().unwrap();
        assert!(lines.pop().unwrap().contains("File too large"));
        let last = lines.last().map(|line| line["saved ".len()..].parse().unwrap());
        assert_eq!(saved_round(&file(dir.path())).unwrap(), last.or(before).unwrap());
        assert_eq!(cache_files(dir.path()).len(), 1);
    }
}
