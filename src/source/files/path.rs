use std::fmt;
use std::path::Path;

use super::FileError;

pub const LONGEST_PATH: usize = 4096;

/// A path below a folder's root, with no `.` or `..` left in it. Links are the directory handle's to stop.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FilePath(String);

impl FilePath {
    pub fn parse(written: &str) -> Result<Self, FileError> {
        if written.contains('\0') {
            return Err(FileError::Invalid("A path cannot hold a NUL character.".to_owned()));
        }
        if written.len() > LONGEST_PATH {
            return Err(FileError::Invalid(format!("A path may be at most {LONGEST_PATH} bytes long.")));
        }
        let mut names = Vec::new();
        for name in written.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop().ok_or_else(|| FileError::Outside(written.to_owned()))?),
                name => names.push(name),
            }
        }
        Ok(Self(names.join("/")))
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn relative(&self) -> &Path {
        Path::new(if self.is_root() { "." } else { &self.0 })
    }

    /// Without the leading slash.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// As the API gives it.
    pub fn rooted(&self) -> String {
        format!("/{}", self.0)
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn child(&self, name: &str) -> Self {
        Self(if self.is_root() { name.to_owned() } else { format!("{}/{name}", self.0) })
    }

    /// What is left of this path below a folder that holds it.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        match self.0.strip_prefix(&folder.0)? {
            rest if folder.is_root() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix('/'),
        }
    }
}

/// As a model is shown it, and as a process that starts in the folder can use it.
impl fmt::Display for FilePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "./{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use super::*;

    #[test]
    fn dots_in_a_name_are_harmless() {
        assert_eq!(FilePath::parse("/a/./b/../notes..v2.txt").unwrap().to_string(), "./a/notes..v2.txt");
        assert!(matches!(FilePath::parse("a/../../b"), Err(FileError::Outside(_))));
    }

    #[test]
    fn a_parsed_path_holds_only_names() {
        let mut rng = fastrand::Rng::with_seed(8);
        for _ in 0..10_000 {
            let written: String = (0..rng.u8(..9))
                .map(|_| rng.choice(["/", ".", "..", "a", "é ", "\\", "~"]).unwrap())
                .collect();
            if let Ok(path) = FilePath::parse(&written) {
                assert!(
                    path.is_root()
                        || path.relative().components().all(|part| matches!(part, Component::Normal(_)))
                );
                assert_eq!(FilePath::parse(&path.to_string()).unwrap(), path);
            }
        }
    }
}
