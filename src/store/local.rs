//! What a local folder needs beyond the `object_store` crate's own file system store.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path as FilePath, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// Another writer holds a file's lock only while it replaces the file.
const LOCK_WAIT: Duration = Duration::from_secs(5);
/// A file system stamps its files by a clock that lags by up to one tick of the kernel's.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// Locks a file against other conditional writers, if it is there and `is_expected` accepts its content. Blocks.
///
/// Writers replace the file by renaming another over it, so the content is read by name once the lock is held.
/// A writer that waited on the old file then finds the new content.
pub fn lock_if(path: &FilePath, is_expected: impl Fn(&[u8]) -> bool) -> io::Result<Option<File>> {
    let attempt = || {
        let file = File::options().read(true).write(true).open(path)?;
        let deadline = Instant::now() + LOCK_WAIT;
        while let Err(error) = file.try_lock() {
            if !matches!(error, fs::TryLockError::WouldBlock) || Instant::now() > deadline {
                return Err(io::Error::from(error));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(is_expected(&fs::read(path)?).then_some(file))
    };
    match attempt() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome,
    }
}

/// A file's name without the `#1` that it has while it is written. The store never lists such a file.
pub fn final_name(name: &str) -> &str {
    let is_number = |suffix: &str| !suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_digit());
    name.rsplit_once('#').filter(|(_, suffix)| is_number(suffix)).map_or(name, |(name, _)| name)
}

fn ignore_missing(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        outcome => outcome,
    }
}

pub fn delete_file(file: &FilePath) -> io::Result<()> {
    ignore_missing(fs::remove_file(file))
}

/// Deletes a folder if it is empty and was made since `began`, and returns whether it is gone.
/// An older one is not ours, even if it is empty.
fn delete_new_folder(folder: &FilePath, began: SystemTime) -> bool {
    let delete = || {
        let metadata = fs::metadata(folder)?;
        let is_new = metadata.created().or_else(|_| metadata.modified())? + CLOCK_TICK >= began;
        if is_new { fs::remove_dir(folder) } else { Err(ErrorKind::DirectoryNotEmpty.into()) }
    };
    ignore_missing(delete()).is_ok()
}

/// Deletes the files, whole or not, that `is_unwanted` picks by name in a folder and its partition folders.
/// Then it deletes those of the folders that are empty and new. It follows no link. Blocks.
pub fn delete_files(folder: &FilePath, began: SystemTime, is_unwanted: &dyn Fn(&str) -> bool) -> io::Result<()> {
    let delete = || {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            match entry.file_type()?.is_dir() {
                true if name.contains('=') => delete_files(&entry.path(), began, is_unwanted)?,
                false if is_unwanted(final_name(&name)) => delete_file(&entry.path())?,
                _ => {}
            }
        }
        delete_new_folder(folder, began);
        Ok(())
    };
    ignore_missing(delete())
}

/// Deletes what killed writers of one file have left. Each takes the lowest number that is free. Blocks.
pub fn delete_unfinished(file: &FilePath) -> io::Result<()> {
    (1..=4).try_for_each(|number| {
        let mut name = file.as_os_str().to_owned();
        name.push(format!("#{number}"));
        delete_file(&PathBuf::from(name))
    })
}

/// Deletes the folders between a path and the store's root for as long as they are empty and new. Blocks.
pub fn delete_empty_parents(path: &FilePath, root: &FilePath, began: SystemTime) {
    path.ancestors().skip(1).take_while(|folder| *folder != root).all(|folder| delete_new_folder(folder, began));
}
