//! Reading the ZIP archives that GitHub serves: stored or deflated files, found by the central directory.

const END: &[u8] = b"PK\x05\x06";
const LISTING: &[u8] = b"PK\x01\x02";
const STORED: usize = 0;
const DEFLATED: usize = 8;

pub(super) struct Member<'a> {
    /// As the archive has it, which may lead anywhere.
    pub name: &'a str,
    method: usize,
    packed: &'a [u8],
}

/// The little-endian number of `width` bytes at `offset`.
fn number(bytes: &[u8], offset: usize, width: usize) -> Option<usize> {
    Some(bytes.get(offset..)?.get(..width)?.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

/// `None` for a damaged archive, or one that needs ZIP64.
pub(super) fn members(archive: &[u8]) -> Option<Vec<Member<'_>>> {
    let end = archive.windows(END.len()).rposition(|bytes| bytes == END)?;
    let mut listing = archive.get(number(archive, end + 16, 4)?..end)?;
    let mut members = Vec::new();
    while listing.starts_with(LISTING) {
        let name_length = number(listing, 28, 2)?;
        let header = archive.get(number(listing, 42, 4)?..)?;
        let data = header.get(30 + number(header, 26, 2)? + number(header, 28, 2)?..)?;
        members.push(Member {
            name: str::from_utf8(listing.get(46..46 + name_length)?).unwrap_or_default(),
            method: number(listing, 10, 2)?,
            packed: data.get(..number(listing, 20, 4)?)?,
        });
        listing = listing.get(46 + name_length + number(listing, 30, 2)? + number(listing, 32, 2)?..)?;
    }
    Some(members)
}

impl Member<'_> {
    /// `None` when it is damaged, or larger than `max_bytes`.
    pub fn unpack(&self, max_bytes: usize) -> Option<Vec<u8>> {
        match self.method {
            STORED => (self.packed.len() <= max_bytes).then(|| self.packed.to_vec()),
            DEFLATED => miniz_oxide::inflate::decompress_to_vec_with_limit(self.packed, max_bytes).ok(),
            _ => None,
        }
    }
}
