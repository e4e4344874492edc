//! The starter config and its sample data, built into the binary.

use std::io;
use std::path::{Path, PathBuf};

macro_rules! embedded {
    ($($name:literal)*) => {
        [$(($name, include_str!(concat!("../../config/", $name)))),*]
    };
}

const FILES: [(&str, &str); 4] = embedded!("toolyard.yaml" "shop.sql" "files/returns.md" "files/shipping.md");

/// Writes the files that are not there yet. Gives each one's path, and whether it was written.
pub fn write_to(folder: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let write = |(name, text): (&str, &str)| {
        let path = folder.join(name);
        let is_new = path.symlink_metadata().is_err();
        if is_new {
            write_file(&path, text)?;
        }
        Ok((path, is_new))
    };
    FILES.into_iter().map(write).collect()
}

/// For serving with no config. The copy is this release's, whatever an earlier one left.
pub fn unpack() -> io::Result<PathBuf> {
    let folder = super::variable("TOOLYARD_DATA").map_or("data".into(), PathBuf::from).join("starter");
    for (name, text) in FILES {
        if std::fs::read_to_string(folder.join(name)).ok().as_deref() != Some(text) {
            write_file(&folder.join(name), text)?;
        }
    }
    Ok(folder.join(FILES[0].0))
}

fn write_file(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    std::fs::write(path, text)
}
