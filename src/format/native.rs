//! The tools that providers define and callers run. A call to one is read as a call to the tool that stands behind it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::json::{self, Object};
use crate::model::{Call, Native, name_as_meant};

const BASH: &str = "bash";
const EDITOR: &str = "str_replace_based_edit_tool";
const MEMORY: &str = "memory";

/// The tool that is meant, and its arguments.
type Meant = (Native, Value);

/// The name that Claude calls it by.
pub fn native_name(native: Native) -> Option<&'static str> {
    match native {
        Native::Execute => Some(BASH),
        Native::Read | Native::Write | Native::Edit => Some(EDITOR),
        Native::Recall | Native::Remember | Native::Forget => Some(MEMORY),
        Native::List | Native::Delete => None,
    }
}

/// What a call stands for. Arguments that cannot be read are an error of any tool on offer behind that name.
pub fn read_native(
    call: &Call,
    is_offered: impl Fn(Native) -> bool,
) -> Option<(Native, Result<Object, String>)> {
    use Native::{Delete, Edit, Execute, Forget, List, Read, Recall, Remember, Write};
    let (behind, meant): (&[Native], _) = match name_as_meant(&call.name) {
        BASH => (&[Execute], typed(call).and_then(Bash::meant)),
        EDITOR => {
            (&[Read, Edit, Write], typed(call).and_then(|edit: Command| edit.in_files(is_offered(List))))
        }
        MEMORY => (&[Recall, Remember, Forget], typed(call).and_then(Command::in_memory)),
        "shell_call" => (&[Execute], typed(call).map(Shell::meant)),
        "apply_patch_call" => (&[Edit, Write, Delete], typed(call).and_then(Patch::meant)),
        _ => return None,
    };
    let any = *behind.iter().find(|native| is_offered(**native))?;
    Some(match meant {
        Ok((native, args)) if is_offered(native) => {
            let mut args = json::into_object(args);
            args.retain(|_, value| !value.is_null());
            (native, Ok(args))
        }
        Ok(_) => (any, Err("this operation is not on offer here".to_owned())),
        Err(reason) => (any, Err(reason)),
    })
}

fn typed<T: DeserializeOwned>(call: &Call) -> Result<T, String> {
    json::typed(call.args.as_deref().map_err(String::clone)?.clone().into())
}

#[derive(Deserialize)]
struct Bash {
    command: Option<String>,
    restart: Option<bool>,
}

impl Bash {
    fn meant(self) -> Result<Meant, String> {
        // Every command has a new shell, so there is nothing to restart.
        let command = self.command.or((self.restart == Some(true)).then(|| "true".to_owned()));
        Ok((Native::Execute, json!({"command": command.ok_or("`command` is missing")?})))
    }
}

#[derive(Deserialize)]
struct Shell {
    commands: Vec<String>,
    timeout_ms: Option<u64>,
    max_output_length: Option<u64>,
}

impl Shell {
    fn meant(self) -> Meant {
        let Self { commands, timeout_ms, max_output_length } = self;
        let command = commands.join("\n");
        (
            Native::Execute,
            json!({"command": command, "commands": commands, "timeout_ms": timeout_ms, "max_output_length": max_output_length}),
        )
    }
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Patch {
    #[serde(rename = "create_file")]
    Create { path: String, diff: String },
    #[serde(rename = "update_file")]
    Update { path: String, diff: String, move_to: Option<String> },
    #[serde(rename = "delete_file")]
    Delete { path: String },
}

impl Patch {
    fn meant(self) -> Result<Meant, String> {
        Ok(match self {
            Self::Create { path, diff } => {
                let lines = diff
                    .split_inclusive('\n')
                    .filter(|line| !line.starts_with("@@") && !line.starts_with("*** End"));
                let added =
                    lines.map(|line| line.strip_prefix('+').or(line.trim().is_empty().then_some(line)));
                let content = added
                    .collect::<Option<String>>()
                    .ok_or("each line of a new file's diff must start with `+`")?;
                (Native::Write, json!({"file_path": path, "content": content}))
            }
            Self::Update { move_to: Some(_), .. } => return Err("a patch cannot move a file".to_owned()),
            Self::Update { path, diff, .. } => (
                Native::Edit,
                json!({"file_path": path, "old_string": "", "new_string": diff, "is_patch": true}),
            ),
            Self::Delete { path } => (Native::Delete, json!({"file_path": path})),
        })
    }
}

/// The commands of Claude's text editor and of its memory, which are nearly the same.
#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
enum Command {
    View {
        path: String,
        view_range: Option<(i64, i64)>,
    },
    Create {
        path: String,
        file_text: String,
    },
    StrReplace {
        path: String,
        old_str: String,
        new_str: Option<String>,
    },
    Insert {
        path: String,
        insert_line: u64,
        #[serde(alias = "new_str")]
        insert_text: String,
    },
    Delete {
        path: String,
    },
    Rename {
        old_path: String,
        new_path: String,
    },
}

impl Command {
    fn in_files(self, may_list: bool) -> Result<Meant, String> {
        Ok(match self {
            Self::View { path, view_range } => {
                let (offset, limit) = lines_of(view_range)?;
                (
                    Native::Read,
                    json!({"file_path": path, "offset": offset, "limit": limit, "or_list": may_list}),
                )
            }
            Self::Create { path, file_text } => {
                (Native::Write, json!({"file_path": path, "content": file_text}))
            }
            Self::StrReplace { path, old_str, new_str } => (
                Native::Edit,
                json!({"file_path": path, "old_string": old_str, "new_string": new_str.unwrap_or_default()}),
            ),
            Self::Insert { path, insert_line, insert_text } => (
                Native::Edit,
                json!({"file_path": path, "old_string": "", "new_string": insert_text, "insert_line": insert_line}),
            ),
            Self::Delete { .. } | Self::Rename { .. } => {
                return Err("`command` must be view, create, str_replace or insert".to_owned());
            }
        })
    }

    fn in_memory(self) -> Result<Meant, String> {
        Ok(match self {
            Self::View { path, view_range } => {
                let (offset, lines) = lines_of(view_range)?;
                (Native::Recall, json!({"key": key_of(&path)?, "offset": offset, "lines": lines}))
            }
            Self::Create { path, file_text } => {
                (Native::Remember, json!({"key": key_of(&path)?, "text": file_text}))
            }
            Self::StrReplace { path, old_str, new_str } => (
                Native::Remember,
                json!({"key": key_of(&path)?, "text": new_str.unwrap_or_default(), "in_place_of": old_str}),
            ),
            Self::Insert { path, insert_line, insert_text } => (
                Native::Remember,
                json!({"key": key_of(&path)?, "text": insert_text, "insert_line": insert_line}),
            ),
            Self::Delete { path } => (Native::Forget, json!({"key": key_of(&path)?, "or_folder": true})),
            // It takes a key away, so it meets the policies of `forget`.
            Self::Rename { old_path, new_path } => {
                (Native::Forget, json!({"key": key_of(&old_path)?, "moving_to": key_of(&new_path)?}))
            }
        })
    }
}

/// How many lines to skip, and how many to give.
fn lines_of(range: Option<(i64, i64)>) -> Result<(i64, Option<i64>), String> {
    match range {
        None => Ok((0, None)),
        Some((first @ 1.., -1)) => Ok((first - 1, None)),
        Some((first @ 1.., last)) if last >= first => Ok((first - 1, Some(last - first + 1))),
        Some(_) => Err("`view_range` must be the first line, from 1, and then a later one or -1".to_owned()),
    }
}

/// A memory's key is its path below `/memories`.
fn key_of(path: &str) -> Result<String, String> {
    let parts: Vec<_> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    match parts.split_first() {
        Some((&"memories", below)) if !below.contains(&"..") => Ok(below.join("/")),
        _ => Err(format!("`{path}` is not under /memories")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, args: Value, offered: &[Native]) -> Option<(Native, Result<Value, String>)> {
        let call = Call::new("1".into(), name.into(), Ok(json::into_object(args).into()));
        read_native(&call, |native| offered.contains(&native))
            .map(|(native, args)| (native, args.map(Value::from)))
    }

    #[test]
    fn an_operation_whose_tool_is_not_on_offer_becomes_no_call_to_it() {
        let create = json!({"command": "create", "path": "a", "file_text": ""});
        assert!(matches!(read(EDITOR, create.clone(), &[Native::Read]), Some((Native::Read, Err(_)))));
        assert!(read(EDITOR, create, &[Native::Execute]).is_none());
    }

    #[test]
    fn a_new_file_is_its_diff_without_the_marks() {
        let patch = json!({"type": "create_file", "path": "a", "diff": "+x\n+\n++y\n"});
        let (_, args) = read("apply_patch_call", patch, &[Native::Write]).unwrap();
        assert_eq!(args.unwrap()["content"], "x\n\n+y\n");
    }

    #[test]
    fn a_memory_lies_under_its_root() {
        assert_eq!(key_of("/memories//a/./b.md").unwrap(), "a/b.md");
        assert!(
            ["/etc/passwd", "/memories/../x", "/memories2/x", ""].iter().all(|path| key_of(path).is_err())
        );
    }
}
