//! Makes a folder's new files its content: one conditional write of the manifest, and then the old files go.

use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::manifest::{MANIFEST, Manifest, Stored, is_part, is_part_of};
use super::{Error, Place, Version};

/// How often the manifest is written while the store reports a conflict with a write that did not take effect.
const TRIES: usize = 3;

/// The earlier export that a folder holds.
#[derive(Default, Serialize, Deserialize)]
pub struct EarlierExport {
    /// Of its manifest. `None` if the folder holds no export.
    version: Option<Version>,
    /// From the store's root.
    files: Vec<String>,
}

impl EarlierExport {
    /// Refuses a folder that holds anything but the files with this tag and, with `overwrite`, one earlier export.
    pub async fn find(folder: &Place, tag: Option<&str>, overwrite: bool) -> Result<Self, Error> {
        let place = folder.join(MANIFEST)?;
        let mut present = folder.list().await?;
        present.retain(|file| !tag.is_some_and(|tag| is_part_of(tag, file.location.filename().unwrap_or_default())));
        if present.is_empty() {
            return Ok(Self::default());
        } else if !overwrite {
            return Err(Error::Exists(folder.to_string()));
        }
        let foreign = |file: &str| Error::Foreign { folder: folder.to_string(), file: file.to_owned() };
        let (content, version) = place.read_versioned().await?.ok_or_else(|| foreign(present[0].location.as_ref()))?;
        let manifest = Manifest::parse(&content).ok_or_else(|| foreign(place.path.as_ref()))?;
        let listed = manifest.sizes_by_path(&folder.path);
        // Others can write a manifest too, so only a file with the name of one of our parts is taken for ours.
        let is_listed =
            |file: &ObjectMeta| is_part(&file.location) && listed.get(file.location.as_ref()) == Some(&file.size);
        present.retain(|file| file.location != place.path);
        match present.iter().find(|file| !is_listed(file)) {
            Some(file) => Err(foreign(file.location.as_ref())),
            None => Ok(Self {
                version: Some(version),
                files: present.iter().map(|file| file.location.to_string()).collect(),
            }),
        }
    }

    pub fn exists(&self) -> bool {
        self.version.is_some()
    }
}

/// All that is left to do once a folder's files are written. A job stores it, so that any replica can finish the job.
#[derive(Serialize, Deserialize)]
pub struct FolderCommit {
    pub manifest: Manifest,
    pub replaces: EarlierExport,
    /// Whether the rows' query has a transaction to commit afterwards, which no other replica can do.
    pub has_open_transaction: bool,
}

impl FolderCommit {
    /// Returns the manifest. This can be repeated, also by several callers at once. Every error but
    /// [`Error::Failed`] means that the folder has changed under it, so that it can no longer take effect.
    pub async fn apply(&self, folder: &Place) -> Result<Stored, Error> {
        let (place, content) =
            (folder.join(MANIFEST)?, bytes::Bytes::from(serde_json::json!(self.manifest).to_string()));
        for _ in 0..TRIES {
            let (current, version) = place.read_versioned().await?.unzip();
            if current.as_ref() != Some(&content) {
                if version != self.replaces.version {
                    return Err(Error::Exists(folder.to_string()));
                }
                self.check_files(folder).await?;
                if place.write_if(content.clone(), version).await?.is_none() {
                    continue;
                }
            }
            // The commit has taken effect, so nothing that fails from here on may pass for a refusal.
            self.delete_replaced(&place).await.map_err(|error| Error::Failed(error.to_string()))?;
            let bytes = self.manifest.files.iter().map(|file| file.bytes).sum();
            return Ok(Stored::summary(&place, &content, self.manifest.rows, bytes));
        }
        Err(Error::Failed("it kept refusing the manifest".to_owned()))
    }

    async fn check_files(&self, folder: &Place) -> Result<(), Error> {
        let mut missing = self.manifest.sizes_by_path(&folder.path);
        for file in folder.list().await? {
            missing.remove(file.location.as_ref());
        }
        if missing.is_empty() { Ok(()) } else { Err(Error::NotFound(format!("all that this job wrote to {folder}"))) }
    }

    async fn delete_replaced(&self, manifest: &Place) -> Result<(), Error> {
        manifest.delete_all(self.replaces.files.iter().flat_map(object_store::path::Path::parse).collect()).await
    }
}
