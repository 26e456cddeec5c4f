//! A damaged archive is an error or a tree, and that tree packs and unpacks to itself.
#![no_main]

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use runner_guest::archive::{Packer, unpack};

/// The time and content at each name.
fn listing(dir: &Path) -> BTreeMap<PathBuf, (i64, i64, Vec<u8>)> {
    let describe = |entry: fs::DirEntry| {
        let meta = entry.metadata().unwrap();
        let target = fs::read_link(entry.path()).map(|target| target.into_os_string().into_vec());
        let content = target.or_else(|_| fs::read(entry.path())).unwrap_or_default();
        (entry.file_name().into(), (meta.mtime(), meta.mtime_nsec(), content))
    };
    fs::read_dir(dir).unwrap().flatten().map(describe).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // Only the sandbox's walls confine `unpack`, and there are none here, so no name may lead anywhere.
    let bytes: Vec<u8> = bytes.iter().map(|&byte| if b"/.".contains(&byte) { b'_' } else { byte }).collect();
    let root = tempfile::tempdir().unwrap();
    let [first, second] = ["a.first", "a.second"].map(|name| root.path().join(name));
    [&first, &second].map(fs::create_dir).into_iter().for_each(Result::unwrap);
    if unpack(&first, &bytes[..]).is_ok() && first.is_dir() {
        let mut packed = Vec::new();
        let mut packer = Packer::new(&first, &mut packed).own_files_except(&[]);
        packer.add(Path::new("")).unwrap();
        packer.finish().unwrap();
        assert!(unpack(&root.path().join("a.cut"), &packed[..packed.len() - 1]).is_err());
        unpack(&second, &packed[..]).unwrap();
        assert_eq!(listing(&first), listing(&second));
    }
    runner_guest::remove_tree(root.path()).unwrap();
});
