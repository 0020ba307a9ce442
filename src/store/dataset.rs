//! Files that are read as one table, with what their folders' names say about them.

use std::collections::HashSet;

use object_store::ObjectMeta;
use object_store::path::Path;

use super::manifest::{Manifests, is_part};
use super::{Error, Place};
use crate::table::value::Value;
use crate::table::{SqlType, hive};

/// The names and values of the columns that have one value in all of a file's rows.
pub type Constants = Vec<(String, Option<String>)>;

pub struct Dataset {
    pub files: Vec<(ObjectMeta, Constants)>,
    /// The columns in the folders' names, outermost first. A type of `None` is text.
    pub partitions: Vec<(String, Option<SqlType>)>,
}

impl Place {
    /// Its [`files`](Self::files), less those of our own exports that are not finished.
    pub async fn dataset(&self) -> Result<Dataset, Error> {
        let (mut manifests, mut files) = (Manifests::default(), Vec::new());
        for file in self.files().await? {
            if !is_part(&file.location) || file.location == self.path || manifests.list(self, &file.location).await? {
                let constants = hive::read_folders(file.location.as_ref());
                files.push((file, constants));
            }
        }

        let (found, names) =
            (files.iter().map(|(file, _)| file.location.as_ref()).collect::<HashSet<_>>(), self.matcher());
        let is_missing =
            |path: &&String| !found.contains(path.as_str()) && Path::parse(path).is_ok_and(|path| names(&path));
        if let Some(path) = manifests.listed.keys().find(is_missing) {
            return Err(Error::NotFound(format!("{path}, which its manifest lists")));
        }
        let is_replaced =
            |file: &ObjectMeta| manifests.listed.get(file.location.as_ref()).is_some_and(|size| *size != file.size);
        if let Some((file, _)) = files.iter().find(|(file, _)| is_replaced(file)) {
            let detail = format!("{} has another size than its manifest lists", file.location);
            return Err(Error::Invalid { detail, hint: "Export the folder again." });
        }
        if files.is_empty() {
            return Err(Error::NotFound(self.to_string()));
        }

        // An export of no rows has one file, which is in no partition's folder.
        if let [(_, constants)] = &mut files[..] {
            let lacking = manifests
                .partitions
                .iter()
                .filter(|partition| constants.iter().all(|(name, _)| *name != partition.name));
            constants.extend(lacking.map(|partition| (partition.name.clone(), None)).collect::<Vec<_>>());
        }
        let (constants, mut partitions) = (files.iter().flat_map(|(_, constants)| constants), Vec::new());
        for (name, _) in constants.clone() {
            if partitions.iter().all(|(known, _)| known != name) {
                let recorded = manifests.partitions.iter().find(|partition| partition.name == *name);
                let values = constants.clone().filter(|(other, _)| other == name).flat_map(|(_, value)| value);
                partitions
                    .push((name.clone(), recorded.and_then(|own| own.ty.parse().ok()).or_else(|| inferred(values))));
            }
        }
        Ok(Dataset { files, partitions })
    }
}

/// Only a type that gives the same text back, so that `007` stays as it is.
fn inferred<'a>(values: impl Iterator<Item = &'a String> + Clone) -> Option<SqlType> {
    let holds = |ty: &SqlType| {
        values.clone().all(|text| Value::parse(ty.kind(), text).is_ok_and(|value| value.to_string() == *text))
    };
    values.clone().next().and([SqlType::BigInt, SqlType::Date].into_iter().find(holds))
}
