//! A conversion: a file on disk, through the converters, to a writer.

use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use utoipa::IntoParams;

use super::download::Download;
use super::encoder::{Encoder, LEAST_MEMORY};
use super::files::Files;
use super::import_plan::by_position;
use super::{Error, Input, Intake, Ticket, Work};
use crate::format::FileOptions;
use crate::table::fit::Consent;
use crate::table::present::{Presenter, TypeOptions};
use crate::table::{self, Column, Table, TableName, design, matching};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ConvertOptions {
    /// The most rows to convert.
    limit: Option<u64>,
}

pub struct Convert {
    pub intake: Intake,
    pub options: ConvertOptions,
    pub file: FileOptions,
    pub types: TypeOptions,
}

impl Intake {
    /// The columns that one file becomes in another, each with its position among the file's names.
    pub(super) fn columns(&self, files: &mut Files) -> Result<Vec<(usize, Column)>, Error> {
        let mut chosen = self.naming.choose(&files.names, &mut Vec::new())?;
        let Some(schema) = &self.schema else {
            files.check_doubts()?;
            if chosen.is_empty() {
                return Err(table::Error::option("the file has no columns", "Declare them with `schema`.").into());
            }
            let column =
                |(source, name)| Some((source, design::unsized_column(name, files.each_file(source).next()??)));
            return Ok(chosen.into_iter().filter_map(column).collect());
        };
        by_position(files, &self.naming, schema, &mut chosen);
        let table = Table::new(TableName { schema: None, name: "schema".to_owned() }, schema.clone());
        let pairs = if chosen.is_empty() {
            Vec::new()
        } else {
            matching::pair(&files.names, &chosen, &table, &mut Vec::new())?
        };
        let source =
            |column: &Column| pairs.iter().find(|(_, paired)| paired.name == column.name).map(|(source, _)| *source);
        Ok(schema
            .iter()
            .map(|column| (source(column).unwrap_or_else(|| files.add_absent(column.name.clone())), column.clone()))
            .collect())
    }
}

impl Convert {
    pub fn work() -> Work {
        Work { kind: "convert", database: String::new(), object: "file".to_owned(), memory: 0 }
    }

    /// Reads the file's columns, so that what is wrong with them gets a status, and starts the output.
    pub async fn download(
        self,
        input: impl Future<Output = Result<Input, Error>>,
        ticket: Ticket,
        whole: bool,
    ) -> Result<Download, Error> {
        let cancel = CancellationToken::new();
        let cancel_on_drop = cancel.clone().drop_guard();
        let open = async {
            let mut files =
                Files::open(vec![input.await?], self.intake.read.clone(), true, LEAST_MEMORY, &cancel, &ticket).await?;
            self.intake.columns(&mut files).map(|pairs| (files, pairs))
        };
        let (files, pairs) = ticket.begin(open).await?;
        let presenters = Presenter::all(pairs.iter().map(|(_, column)| column.clone()).collect(), &self.types);
        let (consent, mut left) =
            (Consent { keeps_nan: true, ..self.intake.consent }, self.options.limit.unwrap_or(u64::MAX));
        let convert = move |take: &mut dyn FnMut(_) -> _| {
            let outcome = files.read(&pairs, consent, &mut |converted| {
                let rows = left.min(converted.exact.rows as u64) as usize;
                if let Some(misfit) = converted.misfits.first().filter(|(_, misfit)| misfit.index < rows) {
                    return Err(converted.error(misfit));
                }
                take(converted.exact.slice(0, rows))?;
                left -= rows as u64;
                if left == 0 { Err(Error::Stopped) } else { Ok(()) }
            });
            match outcome {
                Err(Error::Stopped) if left == 0 => Ok(()),
                outcome => outcome,
            }
        };
        Ok(Download::start(ticket, whole, |mut outlet, ticket| async move {
            let _cancel_on_drop = cancel_on_drop;
            Encoder::new(presenters, self.file, Vec::new()).write_all(convert, &mut outlet, &ticket).await
        }))
    }
}
