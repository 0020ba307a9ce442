//! The manifest of a folder that an export wrote, and the names of that folder's files.

use std::collections::HashMap;

use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::{Error, Place, sha256_hex};

pub const MANIFEST: &str = "_manifest.json";

/// A file that was written. In a manifest, its path is from the folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stored {
    pub path: String,
    pub rows: u64,
    pub bytes: u64,
    pub sha256: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub e_tag: Option<String>,
}

impl Stored {
    /// A file that lists others, with their rows and bytes.
    pub fn summary(place: &Place, content: &[u8], rows: u64, bytes: u64) -> Self {
        let sha256 = sha256_hex(content);
        Self { path: place.path.to_string(), rows, bytes, sha256, e_tag: None }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: u32,
    pub rows: u64,
    /// The columns that are in the folders' names and not in the files.
    pub partition_by: Vec<Partition>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
    pub files: Vec<Stored>,
}

impl Manifest {
    /// `None` if it is damaged, is another program's, or is from a later parqway.
    pub fn parse(content: &[u8]) -> Option<Self> {
        serde_json::from_slice::<Self>(content).ok().filter(|manifest| manifest.version == 1)
    }

    /// Each of its files' paths from the store's root, with its size.
    pub(super) fn sizes_by_path(&self, folder: &Path) -> HashMap<String, u64> {
        let path = |file: &Stored| format!("{folder}/{}", file.path).trim_start_matches('/').to_owned();
        self.files.iter().map(|file| (path(file), file.bytes)).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Partition {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
}

/// Whether a file of this name in a folder was written under this tag.
pub fn is_part_of(tag: &str, name: &str) -> bool {
    name.starts_with("part-") && name.rsplit_once('.').is_some_and(|(stem, _)| stem.rsplit('-').next() == Some(tag))
}

/// Whether a file has the name that those of our folders have.
pub fn is_part(path: &Path) -> bool {
    let is_ours = matches!(path.extension(), Some("parquet" | "csv" | "jsonl" | "arrows"));
    is_ours && wildmatch::WildMatch::new("part-?????-????????????.*").matches(path.filename().unwrap_or_default())
}

/// What the manifests of our own folders say. Only the parts that one lists are of a finished export.
#[derive(Default)]
pub(super) struct Manifests {
    /// The folders that were looked in, and whether each has one.
    folders: HashMap<Path, bool>,
    /// Each part's path, with its size.
    pub listed: HashMap<String, u64>,
    pub partitions: Vec<Partition>,
}

impl Manifests {
    pub async fn list(&mut self, place: &Place, part: &Path) -> Result<bool, Error> {
        let above =
            |folder: &Path| folder.parent().filter(|_| folder.filename().is_some_and(|name| name.contains('=')));
        let refuse = |detail, hint| Err(Error::Invalid { detail, hint });
        let mut is_found = false;
        for folder in std::iter::successors(part.parent(), above).collect::<Vec<_>>().into_iter().rev() {
            if !self.folders.contains_key(&folder) {
                let bytes = Place { path: folder.clone(), ..place.clone() }.join(MANIFEST)?.read().await?;
                match bytes.as_deref().map(Manifest::parse) {
                    Some(Some(manifest)) => {
                        self.listed.extend(manifest.sizes_by_path(&folder));
                        self.partitions.extend(manifest.partition_by);
                    }
                    Some(None) => {
                        return refuse(
                            format!("{folder}/{MANIFEST} is damaged, or from a later parqway"),
                            "Export the folder again.",
                        );
                    }
                    None => {}
                }
                self.folders.insert(folder.clone(), bytes.is_some());
            }
            is_found |= self.folders[&folder];
            if self.listed.contains_key(part.as_ref()) {
                return Ok(true);
            }
        }
        if is_found {
            Ok(false)
        } else {
            refuse(
                format!("{part} is of an export that has no {MANIFEST}"),
                "Wait until that export is done, or copy its manifest too.",
            )
        }
    }
}
