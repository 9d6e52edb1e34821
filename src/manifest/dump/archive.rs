//! The files in a `.tar.gz`, as streams. Nothing is unpacked to disk.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use crate::limits::{ARCHIVE_BYTES, ARCHIVE_RATIO, MIB, SMALL_ARCHIVE_BYTES};
use crate::manifest::Remark;

pub(super) fn is_archive(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    [".tar.gz", ".tgz"].iter().any(|ending| name.ends_with(ending))
}

/// `each` gets the path of each regular file within the archive, and its contents.
pub(super) fn read(
    path: &Path,
    mut each: impl FnMut(&Path, &mut dyn Read) -> Result<(), Remark>,
) -> Result<(), Remark> {
    let failed = |error: io::Error| Remark::on_file(path.display(), format!("cannot read the archive: {error}"));
    let file = File::open(path).map_err(failed)?;
    let most = limit_for(file.metadata().map_err(failed)?.len());
    let packed_bytes = Cell::new(0);
    let packed = BufReader::new(Counted { reader: file, bytes: &packed_bytes });
    let mut archive =
        tar::Archive::new(Bounded { reader: MultiGzDecoder::new(packed), bytes: 0, packed_bytes: &packed_bytes });
    for entry in archive.entries().map_err(failed)? {
        let mut entry = entry.map_err(failed)?;
        // A header gives its file's size, so most archives that are too large are refused without expanding them.
        if entry.raw_file_position().saturating_add(entry.size()) > most {
            return Err(failed(too_large()));
        }
        if entry.header().entry_type().is_file() {
            let inner = entry.path().map_err(failed)?.into_owned();
            each(&inner, &mut entry)?;
        }
    }
    // The checksum is at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(failed)
}

fn limit_for(packed_bytes: u64) -> u64 {
    packed_bytes.saturating_mul(ARCHIVE_RATIO).saturating_add(SMALL_ARCHIVE_BYTES).min(ARCHIVE_BYTES)
}

fn too_large() -> io::Error {
    let [small, large] = [SMALL_ARCHIVE_BYTES, ARCHIVE_BYTES].map(|bytes| bytes / MIB as u64);
    io::Error::other(format!(
        "it expands past the limit, which is {small} MiB more than {ARCHIVE_RATIO} times its size, and {} GiB at most; \
         if you trust it, unpack it and name the folder",
        large / 1024
    ))
}

struct Counted<'a> {
    reader: File,
    bytes: &'a Cell<u64>,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        self.bytes.set(self.bytes.get() + read as u64);
        Ok(read)
    }
}

/// Fails as soon as it has given more than the limit for what has been read of the archive so far.
struct Bounded<'a, R> {
    reader: R,
    bytes: u64,
    packed_bytes: &'a Cell<u64>,
}

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        self.bytes += read as u64;
        if self.bytes > limit_for(self.packed_bytes.get()) { Err(too_large()) } else { Ok(read) }
    }
}
