//! Arrow IPC: the stream out, and the stream or the file in.

mod reader;
mod writer;

use serde::{Deserialize, Serialize};

use super::remainders::Plane;
pub use reader::{IpcReader, begins};
pub use writer::IpcWriter;

/// A record batch's remainders, in its message's own metadata.
#[derive(Serialize, Deserialize)]
struct Remainders {
    planes: Vec<Plane>,
    base64: String,
}
