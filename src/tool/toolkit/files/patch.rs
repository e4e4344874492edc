//! The hunks of OpenAI's `apply_patch`, which find their place by lines of the file and have no line numbers.

use super::line_ends;
use crate::text;

/// Models lose spaces at the ends of lines, so each of these is tried in turn.
const READINGS: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
/// Past this many comparisons of lines, a file and its patch are too repetitive.
const MOST_WORK: usize = 50_000_000;

#[derive(Default)]
struct Hunk<'a> {
    /// Lines that lie above it, outermost first.
    anchors: Vec<&'a str>,
    /// Each with its mark: ` `, `-` or `+`.
    lines: Vec<(char, &'a str)>,
    ends_the_file: bool,
}

fn parse(patch: &str) -> Result<Vec<Hunk<'_>>, String> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    for line in patch.trim_end_matches(['\r', '\n']).lines() {
        match line.chars().next().unwrap_or(' ') {
            mark @ (' ' | '-' | '+') => hunk.lines.push((mark, line.get(1..).unwrap_or_default())),
            _ if let Some(anchor) = line.strip_prefix("@@") => {
                hunks.extend((!hunk.lines.is_empty()).then(|| std::mem::take(&mut hunk)));
                hunk.anchors.extend(Some(anchor.trim()).filter(|anchor| !anchor.is_empty()));
            }
            _ if line == "*** End of File" => hunk.ends_the_file = true,
            _ if line == "*** End Patch" || line.starts_with("\\ No newline") => {}
            _ => {
                return Err(format!(
                    "`{}` does not start with a space, `-`, `+` or `@@`",
                    text::excerpt(line, 80)
                ));
            }
        }
    }
    hunks.push(hunk);
    hunks.retain(|hunk| hunk.lines.iter().any(|(mark, _)| *mark != ' '));
    if hunks.is_empty() { Err("the patch adds no line and removes none".to_owned()) } else { Ok(hunks) }
}

impl Hunk<'_> {
    /// Where its first line is, no earlier than `from`. `work` counts the lines that are compared.
    fn place(&self, file: &[&str], from: usize, work: &mut usize) -> Result<usize, String> {
        let (mut anchored, mut lost_an_anchor) = (None, false);
        for anchor in &self.anchors {
            let mut below = anchored.map_or(from, |at| at + 1)..file.len();
            *work += below.len();
            let found = below
                .clone()
                .find(|at| file[*at].trim() == *anchor)
                .or_else(|| below.find(|at| file[*at].trim().starts_with(anchor)));
            (anchored, lost_an_anchor) = (found.or(anchored), lost_an_anchor || found.is_none());
        }
        let old: Vec<_> = self.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, line)| *line).collect();
        let Some(first) = old.first() else {
            return match anchored {
                _ if self.ends_the_file || self.anchors.is_empty() || file.is_empty() => Ok(file.len()),
                Some(at) if !lost_an_anchor => Ok(at + 1),
                _ => Err("the line after `@@` was not found".to_owned()),
            };
        };
        let starts = anchored.unwrap_or(from)..(file.len() + 1).saturating_sub(old.len());
        for read in READINGS {
            let mut matches = starts.clone().filter(|at| {
                file[*at..].iter().zip(&old).all(|(line, wanted)| {
                    *work += 1;
                    *work < MOST_WORK && read(line) == read(wanted)
                })
            });
            match if self.ends_the_file { matches.next_back() } else { matches.next() } {
                // The anchor that is missing was all that told them apart.
                Some(_) if lost_an_anchor && matches.next().is_some() => {
                    return Err(format!(
                        "the lines from `{}` on occur more than once. Give more of the text around them",
                        text::excerpt(first, 80)
                    ));
                }
                Some(at) => return Ok(at),
                None if *work >= MOST_WORK => {
                    return Err("the patch is too long for this file. Send fewer hunks".to_owned());
                }
                None => {}
            }
        }
        Err(format!(
            "the lines from `{}` on were not found. Read the file, and copy them exactly, in the file's order",
            text::excerpt(first, 80)
        ))
    }
}

/// A line that stays keeps its own line end.
pub fn apply(text: &str, patch: &str) -> Result<String, String> {
    let line_end = line_ends::first(text);
    let is_open_ended = !text.is_empty() && !text.ends_with(['\r', '\n']);
    let closed = format!("{text}{}", if is_open_ended { line_end } else { "" });
    let whole: Vec<_> = closed.split_inclusive(if line_end == "\r" { '\r' } else { '\n' }).collect();
    let file: Vec<_> = whole.iter().map(|line| line.trim_end_matches(['\r', '\n'])).collect();
    let (mut patched, mut done, mut work) = (String::with_capacity(closed.len()), 0, 0);
    for hunk in parse(patch)? {
        let start = hunk.place(&file, done, &mut work)?;
        patched.extend(whole[done..start].iter().copied());
        done = start;
        for (mark, line) in hunk.lines {
            match mark {
                '+' => patched.extend([line, line_end]),
                ' ' => patched.push_str(whole[done]),
                _ => {}
            }
            done += usize::from(mark != '+');
        }
    }
    patched.extend(whole[done..].iter().copied());
    Ok(patched.strip_suffix(line_end).filter(|_| is_open_ended).unwrap_or(&patched).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_stay_keep_their_ends() {
        assert_eq!(apply("a\r\nb\nc", "@@\n b\n-c\n+C").unwrap(), "a\r\nb\nC");
        assert_eq!(apply("a\rb\r", "-a\n+A\n").unwrap(), "A\rb\r");
    }

    #[test]
    fn a_patch_that_could_be_misread_is_refused() {
        for patch in ["", " a\n+B\nB2", "@@ missing\n-a\n+b", "@@ missing\n+b", "-z"] {
            assert!(apply("a\nb\na\n", patch).is_err(), "{patch}");
        }
    }

    #[test]
    fn a_patch_changes_the_count_of_lines_by_its_marks() {
        let mut rng = fastrand::Rng::with_seed(4);
        let mut text = |lines: &[&str]| {
            (0..rng.u8(..7)).map(|_| format!("{}\n", lines[rng.usize(..lines.len())])).collect::<String>()
        };
        for _ in 0..20_000 {
            let (file, patch) = (
                text(&["a", "é", " a", ""]),
                text(&["@@", "@@ a", " a", "-a", "-é", "+x", "", "é", "*** End of File"]),
            );
            let marked = |mark| patch.lines().filter(|line| line.starts_with(mark)).count();
            if let Ok(patched) = apply(&file, &patch) {
                assert_eq!(patched.lines().count() + marked('-'), file.lines().count() + marked('+'));
            }
        }
    }
}
